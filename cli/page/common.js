// What the pictures share. The build joins the scripts into one.

/** Frames and stacks, which all of a page's pictures refer to by index. drawings.cpp writes them. */
const shared = JSON.parse(document.getElementById("stacks").textContent);

/** Outermost first. `brief` fits a box; `isKey` says that it is shown even where it splits nothing. */
const frames = shared.frames.map(([brief, name, path, isKey]) => ({ brief, name, path, isKey }));
const framesOf = (stack) => (shared.stacks[stack] ?? []).map((index) => frames[index]);

/** The ledger's groups, in the order of report::Group. */
const groups = shared.groups;
const isInUse = (band) => band.group <= 1;

/** Children that are strings become text, never markup. */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick, properties) => make("button", { type: "button", onclick, ...properties }, text);

function checkbox(text, checked, change) {
  const box = make("input", { type: "checkbox", checked, onchange: () => change(box.checked) });
  return make("label", {}, box, text);
}

const press = (element, isPressed) => element.setAttribute("aria-pressed", isPressed);
const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

const digits = [0, 1].map(
  (most) => new Intl.NumberFormat("en", { maximumFractionDigits: most, roundingMode: "halfEven", useGrouping: false }),
);

/** As report::format_bytes does. */
function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let [value, unit] = [bytes, 0];
  for (; value >= 1023.5; ++unit) value /= 1024;
  return `${digits[value < 100 ? 1 : 0].format(value)} ${units[unit]}`;
}

/** With enough digits to tell apart times that are `step` seconds apart. */
function formatTime(seconds, step) {
  const suits = (size) => seconds >= 2 * size && step >= size / 10;
  const [size, unit] = suits(3600) ? [3600, "h"] : suits(60) ? [60, "min"] : seconds >= 1 ? [1, "s"] : [1e-3, "ms"];
  return `${Number((seconds / size).toFixed(clamp(Math.ceil(-Math.log10(step / size)), 0, 6)))} ${unit}`;
}
