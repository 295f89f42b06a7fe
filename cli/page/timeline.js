// Memory over time. Its key is also where pointing gives the figures.

const plot = { left: 62, top: 34, height: 200, below: 22 };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

class Timeline {
  constructor(explorer) {
    this.explorer = explorer;
    this.times = explorer.data.history.times;
    this.end = Math.max(this.times.at(-1), this.times[0] + 1e-6);
    this.range = this.workingRange();
    this.cursor = null;
    this.showsGpu = false;

    this.svg = shape("svg", { height: plot.top + plot.height + plot.below, "aria-hidden": true });
    this.chart = make("div", { className: "chart", tabIndex: 0, role: "img", ariaLabel: "Memory over time" }, this.svg);
    this.caption = make("p", { className: "caption", ariaLive: "polite" });
    this.legend = make("div", { className: "legend" });
    this.whole = button("Whole run", () => this.zoom(0, this.end));
    this.stackings = Object.keys(explorer.stackings).map((name) => [
      name,
      button(`By ${name}`, () => explorer.choose({ stacking: name })),
    ]);
    const scale = checkbox(`Scale to the GPU's ${formatBytes(explorer.data.size)}`, false, (isOn) => {
      this.showsGpu = isOn;
      this.draw();
    });
    const marks = explorer.data.marks
      .filter((mark) => mark.kind !== "phase" && mark.kind !== "peak")
      .map((mark) => button(mark.name, () => this.follow(mark), { className: `event ${mark.kind}` }));
    const choices = this.stackings.length > 1 ? this.stackings.map(([, each]) => each) : [];
    this.element = make(
      "section",
      { className: "card timeline" },
      make("div", { className: "tools" }, make("h3", {}, "Memory over time"), ...choices, this.whole, scale),
      this.chart,
      this.caption,
      this.legend,
      make("div", { className: "tools events" }, ...marks),
      make(
        "p",
        { className: "faint hint" },
        explorer.data.isEstimated
          ? "This older report has only cudaMalloc over time, with what was reserved in grey. "
          : "",
        "Each interval is drawn at its fullest. Point or use ← → for figures; drag or use + − to zoom, and Esc to go back. Choose a band to see it alone, with its lines.",
      ),
    );
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.chart);
  }

  /** From a little before the program has a fiftieth of what it will use. */
  workingRange() {
    const { total, stackings } = this.explorer;
    const inUse = total.map((_, index) => sum(stackings.owner.bands.filter(isInUse), (band) => band.heights[index]));
    const highest = inUse.reduce((one, other) => Math.max(one, other), 0);
    const start =
      this.times[
        Math.max(
          inUse.findIndex((bytes) => bytes > highest / 50),
          0,
        )
      ];
    return [Math.max(start - (this.end - start) / 12, 0), this.end];
  }

  x(time) {
    const [from, to] = this.range;
    return plot.left + this.width * clamp((time - from) / (to - from), 0, 1);
  }

  timeAt(event) {
    const share = clamp((event.clientX - this.svg.getBoundingClientRect().left - plot.left) / this.width, 0, 1);
    return this.range[0] + share * (this.range[1] - this.range[0]);
  }

  intervalAt(time) {
    return clamp(
      this.times.findLastIndex((start) => start <= time),
      0,
      this.times.length - 2,
    );
  }

  zoom(from, to) {
    if (to - from > this.end / 1e5) this.range = [Math.max(from, 0), Math.min(to, this.end)];
    this.draw();
  }

  follow(mark) {
    if (mark.time < this.range[0] || mark.time > this.range[1]) this.range = [0, this.end];
    if (mark.moment !== undefined) this.explorer.choose({ moment: mark.moment, band: null, leak: mark.site && mark });
    else this.explorer.element.closest(".process, main").querySelector(".findings")?.scrollIntoView();
  }

  listen() {
    let anchor = null;
    const { chart } = this;
    chart.onpointerdown = (event) => {
      anchor = { time: this.timeAt(event), x: event.clientX, mark: event.target.mark };
      chart.setPointerCapture(event.pointerId);
    };
    chart.onpointermove = (event) => {
      const time = this.timeAt(event);
      this.point(this.intervalAt(time));
      if (!anchor) return;
      this.selection.setAttribute("x", this.x(Math.min(anchor.time, time)));
      this.selection.setAttribute("width", Math.abs(this.x(time) - this.x(anchor.time)));
    };
    chart.onpointerup = (event) => {
      const [start, time] = [anchor, this.timeAt(event)];
      anchor = null;
      if (!start) return;
      if (Math.abs(event.clientX - start.x) > 4)
        return this.zoom(Math.min(start.time, time), Math.max(start.time, time));
      if (start.mark) return this.follow(start.mark);
      const { band } = document.elementFromPoint(event.clientX, event.clientY) ?? {};
      if (band) this.explorer.toggle(band);
    };
    chart.onpointercancel = () => {
      anchor = null;
      this.draw();
    };
    chart.onpointerleave = chart.onblur = () => this.point(null);
    chart.onkeydown = (event) => {
      const [from, to] = this.range;
      const [first, last] = [this.intervalAt(from), this.intervalAt(to)];
      const middle = this.cursor === null ? (from + to) / 2 : this.times[this.cursor];
      const scale = (factor) => this.zoom(middle - (middle - from) * factor, middle + (to - middle) * factor);
      const action = {
        ArrowRight: () => this.point(Math.min((this.cursor ?? first - 1) + 1, last)),
        ArrowLeft: () => this.point(Math.max((this.cursor ?? last + 1) - 1, first)),
        Home: () => this.point(first),
        End: () => this.point(last),
        "+": () => scale(0.5),
        "=": () => scale(0.5),
        "-": () => scale(2),
        Escape: () => this.zoom(...this.workingRange()),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }

  /** What is drawn alone, if anything: a leak's line, or a band. */
  get alone() {
    const { leak, band } = this.explorer.state;
    return leak ? { name: leak.name, colour: "leak", ...decode(leak.site) } : band;
  }

  update() {
    const { explorer } = this;
    for (const [name, each] of this.stackings) press(each, name === explorer.state.stacking);
    if (this.keys?.bands !== explorer.stacking.bands) {
      const { bands } = explorer.stacking;
      const keys = bands.toReversed().map((band) => {
        const figure = make("b");
        const key = button(make("span", {}, band.name), () => explorer.toggle(band), { title: band.meaning });
        key.className = `key ${band.colour}`;
        key.append(figure);
        return { band, key, figure };
      });
      this.keys = { bands, keys };
      this.legend.replaceChildren(...keys.map(({ key }) => key));
    }
    for (const { band, key } of this.keys.keys) press(key, band === explorer.state.band);
    this.draw();
  }

  /** With no interval, the key has the figures of the chosen moment. */
  point(interval) {
    this.cursor = interval;
    const { moment, stacking, total, data } = this.explorer;
    const range = ({ least, most, heights }) => {
      if (!most) return `about ${formatBytes(heights[interval])}`;
      const [low, high] = [least, most].map((levels) => formatBytes(levels[interval] ?? 0));
      return low === high ? low : `${low} to ${high}`;
    };
    const held = (band) => sum(moment.holders, (holder) => (stacking.bandOf(holder) === band ? holder.bytes : 0));
    for (const { band, figure } of this.keys.keys)
      figure.textContent = interval === null ? formatBytes(held(band)) : range(band);

    const { alone } = this;
    let text = `${moment.name}: ${formatBytes(sum(moment.holders, (holder) => holder.bytes))}`;
    if (interval !== null) {
      const [from, to] = this.times.slice(interval, interval + 2);
      const phase = data.marks.findLast((mark) => mark.kind === "phase" && mark.time < to);
      text = `${formatTime(from, to - from)} to ${formatTime(to, to - from)}${phase ? `, in ${phase.name}` : ""}: `;
      text += alone ? range(alone) : `at most ${formatBytes(total[interval])}`;
    }
    this.caption.textContent = alone
      ? `${text}. Drawn alone: ${alone.name}${alone.meaning ? ` (${alone.meaning})` : ""}`
      : text;
    const [left, right] =
      interval === null ? [0, 0] : [interval, interval + 1].map((index) => this.x(this.times[index]));
    this.pointer?.setAttribute("x", left);
    this.pointer?.setAttribute("width", interval === null ? 0 : Math.max(right - left, 1));
  }

  draw() {
    this.width = this.chart.clientWidth - plot.left - 2;
    if (this.width <= 0) return this.point(null);
    const [from, to] = this.range;
    const [first, last] = [this.intervalAt(from), this.intervalAt(to)];
    const { alone, explorer } = this;
    const { size } = explorer.data;
    const levels = alone ? (alone.most ?? alone.heights) : explorer.total;
    const highest = levels
      .slice(first, last + 1)
      .reduce((one, other) => Math.max(one, other), alone ? 1024 : Math.max(explorer.data.scale, 1024));
    const ceiling = this.showsGpu || highest > size * 0.6 ? Math.max(size, highest) : highest * 1.05;
    const y = (bytes) => plot.top + plot.height * (1 - bytes / ceiling);
    const area = (tops, className, band) => {
      let path = `M${this.x(this.times[first])} ${y(0)}`;
      for (let index = first; index <= last; ++index)
        path += `V${y(tops[index] ?? 0)}H${this.x(this.times[index + 1])}`;
      return Object.assign(shape("path", { class: `band ${className}`, d: `${path}V${y(0)}Z` }), { band });
    };

    // Each is drawn from the ground, and those below it then cover its lower part.
    const areas = [];
    let tops = explorer.total.map(() => 0);
    for (const band of alone ? [] : explorer.stacking.bands) {
      tops = tops.map((top, index) => top + band.heights[index]);
      areas.unshift(area(tops, band.colour, band));
    }
    if (!alone) areas.unshift(area(explorer.total, "all"));
    if (alone) areas.push(area(levels, `${alone.colour} above`, explorer.state.band));
    if (alone) areas.push(area(alone.least ?? levels, alone.colour, explorer.state.band));

    const across = (bytes, className) =>
      shape("path", { class: className, d: `M${plot.left} ${y(bytes)}h${this.width}` });
    const axes = [];
    const rule = 2 ** Math.ceil(Math.log2(ceiling / 5));
    for (let bytes = 0; bytes <= ceiling; bytes += rule)
      axes.push(
        across(bytes, "grid"),
        shape("text", { x: plot.left - 6, y: y(bytes) + 4, class: "end" }, formatBytes(bytes)),
      );
    const ticks = this.width > 500 ? 4 : 2;
    for (let tick = 0; tick <= ticks; ++tick) {
      const time = from + ((to - from) * tick) / ticks;
      const place = { x: this.x(time), y: y(0) + 16, class: tick === ticks ? "end" : tick > 0 ? "middle" : "" };
      axes.push(shape("text", place, formatTime(time, (to - from) / 40)));
    }
    const limit = [
      across(size, "limit"),
      shape("text", { x: plot.left + 4, y: y(size) + 13 }, `the GPU: ${formatBytes(size)}`),
    ];

    this.pointer = shape("rect", { class: "pointer", y: plot.top, height: plot.height });
    this.selection = shape("rect", { class: "pointer", y: plot.top, height: plot.height, width: 0 });
    this.svg.replaceChildren(
      ...axes,
      ...areas,
      ...(size <= ceiling ? limit : []),
      ...this.marks(),
      this.pointer,
      this.selection,
    );
    this.whole.disabled = from === 0 && to === this.end;
    this.point(this.cursor);
  }

  /** A label goes in the first of two rows that has room. Phases come last, and may get none. */
  marks() {
    const letter = 6.4;
    const rows = [[], []];
    const inRange = this.explorer.data.marks.filter(({ time }) => time >= this.range[0] && time <= this.range[1]);
    const places = new Set();
    return inRange.flatMap((mark) => {
      const x = this.x(mark.time);
      if (mark.kind === "phase" && places.size === places.add(Math.round(x / 6)).size) return [];
      const label = mark.name.length > 28 ? `${mark.name.slice(0, 27)}…` : mark.name;
      const start = clamp(x - 2, 0, plot.left + this.width - label.length * letter);
      const end = start + label.length * letter + 6;
      const row = rows.findIndex((taken) => taken.every(([left, right]) => end < left || start > right));
      rows[row]?.push([start, end]);
      const line = shape("path", {
        class: `moment ${mark.kind}`,
        d: `M${x} ${plot.top - 4}V${plot.top + plot.height}`,
      });
      const text = shape("text", { x: start, y: plot.top - 7 - 14 * row, class: `label ${mark.kind}` }, label);
      return row < 0 ? [line] : [line, Object.assign(text, { mark: mark.kind !== "phase" && mark })];
    });
  }
}
