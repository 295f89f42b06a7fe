// The flame graph of one moment. It hangs from its root, and its first row is the bands.

const rowHeight = 22;

/** Returns a tree for each band. */
function treesOf(holders, bandOf, isInverted) {
  const trees = new Map();
  const enter = (children, step, frame, band, holder) => {
    const node = children.get(step) ?? { frame, band, bytes: 0, count: 0, children: new Map() };
    if (node.bytes === 0) children.set(step, node);
    node.bytes += holder.bytes;
    node.count += holder.count;
    return node.children;
  };
  for (const holder of holders) {
    const band = bandOf(holder);
    const stack = framesOf(holder.stack);
    let children = enter(
      trees,
      band,
      { brief: band.name, name: band.name, path: band.meaning, isKey: true },
      band,
      holder,
    );
    for (const frame of isInverted ? stack.reverse() : stack) children = enter(children, frame, frame, band, holder);
  }
  return trees;
}

class Flame {
  constructor(explorer) {
    this.explorer = explorer;
    this.options = { isInverted: false, everyFrame: false, overhead: false };
    this.trees = new Map();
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

  describe({ frame, bytes, count }) {
    const share = digits[1].format((100 * bytes) / this.whole);
    const blocks = count > 0 ? `, in ${count} ${count === 1 ? "block" : "blocks"}` : "";
    this.detail.replaceChildren(
      make("b", {}, formatBytes(bytes)),
      ` (${share}%${blocks}) `,
      make("b", {}, frame.name),
      " ",
      make("span", { className: "faint" }, frame.path ?? ""),
    );
  }

  /** Over the bands that are shown. */
  root() {
    const { moment, stacking, state } = this.explorer;
    const { isInverted, overhead } = this.options;
    const key = [state.moment, state.stacking, isInverted].join();
    if (!this.trees.has(key)) this.trees.set(key, treesOf(moment.holders, stacking.bandOf, isInverted));
    const all = [...this.trees.get(key)];
    const inUse = all.filter(([band]) => isInUse(band));
    const ofBand = all.filter(([band]) => band === state.band);
    const shown = state.band ? ofBand : overhead || inUse.length === 0 ? all : inUse;
    const name = moment.name + (state.band ? `, ${state.band.name}` : shown.length < all.length ? ", in use" : "");
    const bytes = sum(shown, ([, tree]) => tree.bytes);
    return {
      frame: { brief: name, name, isKey: true },
      band: { colour: "all" },
      bytes,
      children: new Map(shown),
      path: [],
    };
  }

  /** Returns the frame that is zoomed in on. */
  draw() {
    const { isInverted, everyFrame } = this.options;
    const root = this.root();
    this.whole = Math.max(root.bytes, 1);

    const wanted = this.search.value.trim().toLowerCase();
    const matches = (frame) => wanted !== "" && `${frame.name} ${frame.path ?? ""}`.toLowerCase().includes(wanted);
    const under = (node) =>
      sum([...node.children.values()], (child) => (matches(child.frame) ? child.bytes : under(child)));
    const found = wanted === "" ? null : under(root);
    this.found.textContent =
      found === null ? "" : found > 0 ? `${formatBytes(found)} under matching frames` : "No frame matches";

    // `path` has the steps from the root, and `above` and `below` are the frames that are shown.
    const boxes = document.createDocumentFragment();
    let [focus, rows] = [root, 0];
    const place = (node, parent, above, left, width, row) => {
      const isZoomed = node.path.length === this.path.length;
      if (isZoomed) focus = node;
      const splits = node.bytes < parent?.bytes || node.children.size === 0 || (isInverted && node.path.length === 2);
      const isShown = everyFrame || node.frame.isKey || splits || isZoomed || matches(node.frame);
      if (isShown) {
        const box = button(width > 1 ? node.frame.brief : "", null, { tabIndex: -1, node });
        if (width <= 1) box.ariaLabel = node.frame.brief;
        box.className = `${node.band.colour}${matches(node.frame) ? " match" : ""}`;
        box.style.cssText = `left:${left}%;width:${width}%;top:${row * rowHeight}px`;
        if (row === 0 || node.path.length === 1) box.append(` ${formatBytes(node.bytes)}`);
        Object.assign(node, { box, above, below: [] });
        above?.below.push(node);
        boxes.append(box);
        rows = Math.max(rows, row + 1);
      }
      if (isShown && width <= 1) return;
      const next = this.path[node.path.length];
      for (const [step, child] of [...node.children].sort(([, one], [, other]) => other.bytes - one.bytes)) {
        const share = next === undefined ? (width * child.bytes) / node.bytes : step === next ? 100 : 0;
        child.path = [...node.path, step];
        // Zooming in on its parent shows a frame that is too thin.
        if (share > 0.1 || (isZoomed && share > 0))
          place(child, node, isShown ? node : above, left, share, row + (isShown ? 1 : 0));
        left += share;
      }
    };
    place(root, null, null, 0, 100, 0);
    this.graph.style.height = `${rows * rowHeight}px`;
    this.graph.replaceChildren(boxes);
    focus.box.tabIndex = 0;
    this.describe(focus);
    return focus;
  }
}
