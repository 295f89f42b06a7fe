// The map of chunks: a bar for each, all to one scale.

function drawChunks(element, { states, chunks }) {
  const sizeOf = (blocks) => sum(blocks, ([size]) => size);
  const largest = sizeOf(chunks[0]);
  const rows = chunks.map((blocks) => {
    // Neighbours in one state that are too thin to tell apart are drawn as one.
    const runs = [];
    for (const [size, state, stack] of blocks) {
      const isThin = size < largest / 200;
      const last = runs.at(-1);
      if (isThin && last?.isThin && last.state === state)
        Object.assign(last, { size: last.size + size, count: last.count + 1 });
      else runs.push({ size, state, stack, isThin, count: 1 });
    }
    const parts = runs.map(({ size, state, stack, count }) => {
      const line = framesOf(stack).findLast((frame) => frame.isKey) ?? framesOf(stack).at(-1);
      const from = count > 1 ? `, in ${count} blocks` : line ? `, from ${line.brief}` : "";
      const part = make("i", {
        className: states[state].colour,
        title: `${formatBytes(size)} ${states[state].name}${from}`,
      });
      part.style.width = `${(100 * size) / largest}%`;
      return part;
    });
    const unused = sizeOf(blocks.filter(([, state]) => states[state].colour !== "live"));
    return make(
      "div",
      { className: "ledger" },
      make("span", {}, `${formatBytes(unused)} unused`),
      make("span", { className: "bar" }, ...parts),
      make("b", {}, formatBytes(sizeOf(blocks))),
    );
  });
  const used = new Set(chunks.flat().map(([, state]) => states[state]));
  const keys = [...used].map(({ name, colour }) => make("span", { className: `key ${colour}` }, name));
  const list = make("div", { className: "scroll", tabIndex: 0 });
  for (const row of rows) list.append(row);
  element.append(make("p", {}, ...keys), list);
}
