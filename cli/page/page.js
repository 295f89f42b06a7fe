// Finds what there is to draw, and draws it once it can be seen.

/** One device's pictures, and what has been chosen in them. */
class Explorer {
  constructor(element, data) {
    for (const moment of data.moments)
      moment.holders = moment.holders.map(([owner, role, stack, count, bytes]) => ({
        owner,
        role,
        stack,
        count,
        bytes,
      }));
    Object.assign(this, { element, data }, stackingsOf(data));
    this.state = { stacking: Object.keys(this.stackings)[0], moment: 0, band: null, leak: null };
    this.parts = [...(data.history ? [new Timeline(this)] : []), new Flame(this)];
    element.append(...this.parts.map((part) => part.element));
    this.choose({});
  }

  get stacking() {
    return this.stackings[this.state.stacking];
  }

  get moment() {
    return this.data.moments[this.state.moment];
  }

  choose(change) {
    Object.assign(this.state, "stacking" in change ? { band: null } : {}, change);
    for (const part of this.parts) part.update();
  }

  /** Where the chosen moment has none of that band, one that has is shown. */
  toggle(band) {
    const has = (moment) => moment.holders.some((holder) => this.stacking.bandOf(holder) === band);
    const moment = has(this.moment) ? this.state.moment : Math.max(this.data.moments.findIndex(has), 0);
    this.choose({ band: this.state.band === band ? null : band, leak: null, moment });
  }
}

function reveal(within) {
  // A rank's details are markup only for a reader without script. Here they are text until they are opened.
  for (const folded of within.querySelectorAll("details[open] > noscript")) folded.outerHTML = folded.textContent;
  for (const script of within.querySelectorAll(".drawing > script")) {
    const element = script.parentElement;
    if (element.closest("details:not([open])")) continue;
    script.remove();
    const data = JSON.parse(script.textContent);
    data.chunks ? drawChunks(element, data) : new Explorer(element, data);
  }
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const details = target?.closest("details");
  if (!details) return;
  details.open = true;
  reveal(details.parentElement);
  target.scrollIntoView();
}

document.addEventListener("toggle", ({ target }) => target.open && reveal(target.parentElement), true);
addEventListener("hashchange", openTarget);
reveal(document);
openTarget();
