// The flame graph of one moment. It hangs from its root, and its first row is the bands.

const rowHeight = 22;

function treeOf(name, holders, bandOf, isInverted) {
  const node = (frame, band) => ({ frame, band, bytes: 0, count: 0, children: new Map() });
  const root = node({ brief: name, name, isKey: true }, { colour: "all" });
  for (const holder of holders) {
    const band = bandOf(holder);
    const stack = framesOf(holder.stack);
    let here = root;
    for (const step of [null, band, ...(isInverted ? stack.reverse() : stack)]) {
      if (step !== null && !here.children.has(step)) {
        const frame = step === band ? { brief: band.name, name: band.name, path: band.meaning, isKey: true } : step;
        here.children.set(step, node(frame, band));
      }
      here = here.children.get(step) ?? here;
      here.bytes += holder.bytes;
      here.count += holder.count;
    }
  }
  return root;
}

class Flame {
  constructor(explorer) {
    this.explorer = explorer;
    this.options = { isInverted: false, everyFrame: false, overhead: false };
    this.path = [];
    const option = (text, name) =>
      checkbox(text, false, (isOn) => {
        this.options[name] = isOn;
        if (name !== "everyFrame") this.path = [];
        this.draw();
      });
    this.search = make("input", { type: "search", placeholder: "Search frames", ariaLabel: "Search frames" });
    this.search.oninput = () => this.draw();
    this.found = make("span", { className: "found", ariaLive: "polite" });
    this.moments = explorer.data.moments.map((moment, index) =>
      button(moment.name, () => explorer.choose({ moment: index, leak: null })),
    );
    this.graph = make("div", { className: "graph", role: "group", ariaLabel: "Flame graph" });
    this.detail = make("p", { className: "detail", ariaLive: "polite" });
    const hasOverhead = explorer.data.owners.some((band) => !isInUse(band));
    this.element = make(
      "section",
      { className: "card flame" },
      make("div", { className: "tools" }, make("h3", {}, "Whose lines"), ...this.moments),
      make(
        "div",
        { className: "tools" },
        option("Innermost first", "isInverted"),
        option("Every library frame", "everyFrame"),
        ...(hasOverhead ? [option("Caches and the driver", "overhead")] : []),
        this.search,
        this.found,
      ),
      this.detail,
      this.graph,
      make(
        "p",
        { className: "faint hint" },
        "A frame is as wide as the bytes allocated under it. Point or use the arrow keys to read one; click or Enter zooms, and Esc goes back. A library's frames are left out where they split nothing.",
      ),
    );
    this.listen();
  }

  listen() {
    const { graph } = this;
    graph.onpointerover = ({ target }) => target.node && this.describe(target.node);
    graph.addEventListener("focusin", ({ target }) => {
      graph.querySelector("[tabindex='0']").tabIndex = -1;
      target.tabIndex = 0;
      this.describe(target.node);
    });
    graph.onclick = ({ target }) => target.node && this.zoom(target.node.path);
    graph.onkeydown = (event) => {
      const { node } = event.target;
      if (event.key === "Escape") return this.zoom([]);
      const beside = (step) => node.above?.below[node.above.below.indexOf(node) + step];
      const moves = { ArrowUp: node.above, ArrowDown: node.below[0], ArrowLeft: beside(-1), ArrowRight: beside(1) };
      if (!(event.key in moves) || event.altKey) return;
      event.preventDefault();
      moves[event.key]?.box.focus();
    };
  }

  zoom(path) {
    this.path = path;
    this.draw().box.focus({ preventScroll: true });
  }

  update() {
    for (const [index, each] of this.moments.entries()) press(each, index === this.explorer.state.moment);
    this.path = [];
    this.draw();
  }

  describe({ frame, bytes, count, band }) {
    const share = digits[1].format((100 * bytes) / this.whole);
    const blocks = count > 0 && band.colour !== "all" ? `, in ${count} ${count === 1 ? "block" : "blocks"}` : "";
    this.detail.replaceChildren(
      make("b", {}, formatBytes(bytes)),
      ` (${share}%${blocks}) `,
      make("b", {}, frame.name),
      " ",
      make("span", { className: "faint" }, frame.path ?? ""),
    );
  }

  /** Returns the frame that is zoomed in on. */
  draw() {
    const { moment, stacking, state } = this.explorer;
    const { isInverted, everyFrame, overhead } = this.options;
    const inUse = moment.holders.filter((holder) => isInUse(stacking.bandOf(holder)));
    const ofBand = moment.holders.filter((holder) => stacking.bandOf(holder) === state.band);
    const holders = state.band ? ofBand : overhead || inUse.length === 0 ? moment.holders : inUse;
    const what = state.band ? `, ${state.band.name}` : holders.length < moment.holders.length ? ", in use" : "";
    const root = treeOf(moment.name + what, holders, stacking.bandOf, isInverted);
    this.whole = Math.max(root.bytes, 1);

    const wanted = this.search.value.trim().toLowerCase();
    const matches = ({ name, path }) => wanted !== "" && `${name} ${path ?? ""}`.toLowerCase().includes(wanted);
    const isFound = (holder) => matches({ name: stacking.bandOf(holder).name }) || framesOf(holder.stack).some(matches);
    const found = sum(holders, (holder) => (isFound(holder) ? holder.bytes : 0));
    this.found.textContent =
      wanted === "" ? "" : found > 0 ? `${formatBytes(found)} under matching frames` : "No frame matches";

    // `path` has the steps from the root, and `above` and `below` are the frames that are shown.
    const boxes = document.createDocumentFragment();
    let [focus, rows] = [root, 0];
    const place = (node, parent, above, left, width, row) => {
      const isZoomed = node.path.length === this.path.length;
      if (isZoomed) focus = node;
      const splits = node.bytes < parent?.bytes || node.children.size === 0 || (isInverted && node.path.length === 2);
      const isShown = everyFrame || node.frame.isKey || splits || isZoomed || matches(node.frame);
      if (isShown) {
        const box = button(node.frame.brief, null, { tabIndex: -1, node });
        box.className = `${node.band.colour}${matches(node.frame) ? " match" : ""}`;
        box.style.cssText = `left:${left}%;width:${width}%;top:${row * rowHeight}px`;
        if (row === 0 || node.path.length === 1) box.append(` ${formatBytes(node.bytes)}`);
        Object.assign(node, { box, above, below: [] });
        above?.below.push(node);
        boxes.append(box);
        rows = Math.max(rows, row + 1);
      }
      const next = this.path[node.path.length];
      for (const [step, child] of [...node.children].sort(([, one], [, other]) => other.bytes - one.bytes)) {
        const share = next === undefined ? (width * child.bytes) / node.bytes : step === next ? 100 : 0;
        child.path = [...node.path, step];
        // Zooming in on its parent shows a frame that is too thin.
        if (share > 0.02 || (isZoomed && share > 0))
          place(child, node, isShown ? node : above, left, share, row + (isShown ? 1 : 0));
        left += share;
      }
    };
    root.path = [];
    place(root, null, null, 0, 100, 0);
    this.graph.style.height = `${rows * rowHeight}px`;
    this.graph.replaceChildren(boxes);
    focus.box.tabIndex = 0;
    this.describe(focus);
    return focus;
  }
}
