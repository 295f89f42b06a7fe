// The page's style sheet. Light or dark follows the reader's system.
#pragma once

#include <string_view>

namespace corral::cli {

inline constexpr std::string_view page_style = R"css(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1c2128; --faint: #59636e; --rule: #d8dde3;
  --error: #c4232e; --error-wash: #ffebe9; --warning: #8a5a00; --warning-wash: #fff4d1; --note: #59636e;
  --live: #2a6fd6; --reserved: #c5d9f7; --pending: #d99a1f; --withheld: #8b5fd6; --free: #e3e7ec; --link: #1a5fc4;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1116; --card: #171c23; --ink: #e4e9ef; --faint: #9aa5b1; --rule: #303842;
    --error: #ff8078; --error-wash: #421c1f; --warning: #e8b84a; --warning-wash: #382d12; --note: #9aa5b1;
    --live: #5c9df5; --reserved: #253d61; --free: #2c343e; --link: #7db3f8;
  }
}
* { box-sizing: border-box }
body {
  max-width: 1180px; margin: 0 auto; padding: 20px 24px 48px; overflow-wrap: anywhere;
  background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif;
}
h1 { margin: 0; font-size: 21px }
h2 { margin: 22px 0 8px; font-size: 16px }
h3 { margin: 0 0 8px; font-size: 13px; color: var(--faint) }
p { margin: 4px 0 }
pre { margin: 6px 0 0; font: 12.5px/1.45 ui-monospace, monospace; white-space: pre-wrap }
pre span { display: block; padding-left: 6ch; text-indent: -6ch }
a { color: var(--link) }
nav { display: flex; flex-wrap: wrap; gap: 4px 14px; align-items: baseline; margin: 8px 0 0 }
nav .badge { margin: 0; font-weight: 600 }
:focus-visible { outline: 2px solid var(--link); outline-offset: 1px }
:target { scroll-margin-top: 48px }
summary { cursor: pointer }
summary.process { margin: 6px 0 0; font-weight: 600 }
summary.process span { font-weight: 400 }
.faint, .caveat { color: var(--faint) }
.spread { font-weight: 600 }

.card {
  min-width: 0; margin: 0 0 10px; padding: 12px 14px;
  background: var(--card); border: 1px solid var(--rule); border-radius: 8px;
}
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 10px }
.owners { display: flex; flex-wrap: wrap; gap: 0 10px }
.owners .card { flex: 1 1 440px }
.owners .card:first-child { flex-basis: 540px }
.owners td { padding-block: 2px }
.owners .card:first-child .scroll { max-height: none }
.error { --tone: var(--error); --wash: var(--error-wash) }
.warning { --tone: var(--warning); --wash: var(--warning-wash) }
.note { --tone: var(--note); --wash: var(--free) }
.finding { border-left: 4px solid var(--tone) }
.badge { margin-right: 6px; padding: 1px 8px; border-radius: 10px; background: var(--wash); color: var(--tone) }

.scroll { max-height: 420px; overflow: auto }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 7px; text-align: left; overflow-wrap: break-word }
.owners td:last-child { overflow-wrap: anywhere; white-space: pre-wrap }
th { position: sticky; top: 0; background: var(--card); color: var(--faint); font-size: 12.5px }
td { border-top: 1px solid var(--rule) }
td.error, td.warning { background: var(--wash); color: var(--tone); font-weight: 600 }
.figure { text-align: right; white-space: nowrap }

svg { display: block; width: 100% }
svg text { fill: var(--faint); font-size: 11px }
.grid { stroke: var(--rule) }
.phase { stroke: var(--faint); stroke-dasharray: 3 3 }
.oom { stroke: var(--error); stroke-width: 2 }
.live { --paint: var(--live) }
.reserved { --paint: var(--reserved) }
.pending { --paint: var(--pending) }
.withheld { --paint: var(--withheld) }
.free { --paint: var(--free) }
.tensors { --paint: #2a6fd6 } .allocations { --paint: #1a9a8a } .caches { --paint: #8fb8f0 }
.driver { --paint: #8a94a0 } .corral { --paint: #d99a1f } .unexplained { --paint: #d1475a }
.ledger { display: grid; grid-template-columns: 8.5em 1fr 5.2em; gap: 10px; align-items: center; margin: 0 0 6px }
.ledger b { text-align: right }
.bar { display: flex; height: 20px }
.many { columns: 320px; column-gap: 24px; font-size: 12px }
.many .ledger { margin: 0; gap: 6px; break-inside: avoid }
.many .bar { height: 12px }
.bar i { background: var(--paint); border-right: 1px solid var(--card) }
path, rect { fill: var(--paint) }
rect.apart { stroke: var(--card); stroke-width: 1 }
.key { margin-left: 12px; white-space: nowrap; display: inline-block; font-weight: 400 }
.key::before, .mark::before {
  content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 5px; background: var(--paint); text-indent: 0;
}
td.mark { padding-left: 14px; text-indent: -14px }

@media (max-width: 560px) {
  body { padding: 12px 8px 32px; font-size: 13px }
  h1 { font-size: 17px }
  h2 { font-size: 14px }
  .card { padding: 10px 8px }
  table, th, pre { font-size: 11.5px }
  th, td { padding: 4px 3px }
  th.figure { white-space: normal }
  td.mark { overflow-wrap: anywhere }
  .ledger { gap: 6px }
  .owners .ledger { grid-template-columns: 6.2em 1fr 5.2em }
  svg text { font-size: 13px }
}
)css";

}  // namespace corral::cli
