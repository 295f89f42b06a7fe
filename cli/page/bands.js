// A device's history as bands that stack: by owner, or by role.

/** A series comes as differences, and begins at the interval `first`. */
function decode({ first, least, most }) {
  const undo = (differences) => {
    let level = 0;
    return [...Array(first).fill(0), ...differences.map((difference) => (level += difference))];
  };
  return { least: undo(least), most: undo(most) };
}

/**
 * Each band has its own least and most in an interval, and those were not at one moment. So all get their least, and
 * what is left of `room` goes to those that `rank` puts first.
 */
function fit(bands, interval, room, rank) {
  const give = (band, wanted) => {
    const given = clamp(wanted, 0, room);
    band.heights[interval] += given;
    room -= given;
  };
  const spread = (band) => (band.most[interval] ?? 0) - (band.least[interval] ?? 0);
  for (const band of bands) give(band, band.least[interval] ?? 0);
  for (const band of bands.toSorted((one, other) => rank(one) - rank(other) || spread(other) - spread(one)))
    give(band, spread(band));
}

/** Returns the stackings by name. Each has its `bands`, bottom first, and tells the band of a holder. */
function stackingsOf(data) {
  const total = data.history ? decode(data.history.total).most : [];
  const withSeries = (band) => ({
    ...band,
    ...(band.series ? decode(band.series) : { least: [], most: [] }),
    heights: total.map(() => 0),
  });
  const owners = data.owners.map(withSeries);
  const roles = data.roles.map(withSeries);
  const rests = groups.map((group, index) => ({ ...group, group: index, heights: total.map(() => 0) }));
  const inGroup = groups.map((_, index) => owners.filter((band) => band.group === index));

  total.forEach((room, interval) => {
    fit(owners, interval, room, (band) => (band.group === 2 ? 1 : 0));
    const heightOf = (bands) => sum(bands, (band) => band.heights[interval]);
    for (const rest of rests) rest.heights[interval] = heightOf(inGroup[rest.group]);
    const withRoles = rests[rests[0].heights[interval] > 0 ? 0 : 1];
    fit(roles, interval, withRoles.heights[interval], () => 0);
    withRoles.heights[interval] -= heightOf(roles);
  });

  const stackings = {};
  if (roles.length > 0)
    stackings.role = {
      bands: [...roles, ...rests],
      bandOf: (holder) => roles[holder.role] ?? rests[owners[holder.owner].group],
    };
  for (const bands of inGroup) for (const [index, band] of bands.entries()) band.colour += ` shade${index % 3}`;
  stackings.owner = { bands: inGroup.flat(), bandOf: (holder) => owners[holder.owner] };
  for (const stacking of Object.values(stackings)) {
    const held = new Set(data.moments.flatMap((moment) => moment.holders.map(stacking.bandOf)));
    stacking.bands = stacking.bands.filter((band) => held.has(band) || band.heights.some((height) => height > 0));
  }
  return { stackings, total };
}
