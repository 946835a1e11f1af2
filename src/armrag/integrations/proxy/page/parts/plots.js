// Small plots. Each has a table beside it, for whoever cannot see it or wants the figures.

import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { html } from "./html.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [170, 10, 146, 42, 12];
const WIDEST_BAR = 36;

function useWidth() {
  const [node, [width, setWidth]] = [useRef(), useState(300)];
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(contentRect.width));
    observer.observe(node.current);
    return () => observer.disconnect();
  }, []);
  return [node, width];
}

/** The smallest round number that is no less than some value. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value) * unit;
}

/** `draw` is given the scales. Each of `names` has a band, and `x` gives its middle. */
function Plot({ label, names, most, write, draw }) {
  const [node, width] = useWidth();
  const band = (width - LEFT - RIGHT) / names.length;
  const x = (at) => LEFT + band * (at + 0.5);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const every = Math.ceil(60 / band);
  return html`
    <div ref=${node} class="plot">
      <svg viewBox="0 0 ${width} ${HEIGHT}" role="img" aria-label=${label}>
        ${[0, most / 2, most].map(
          (value) => html`
            <path class="grid" d="M${LEFT} ${y(value)}H${width - RIGHT}" />
            <text x=${LEFT - 8} y=${y(value) + 4} text-anchor="end">${write(value)}</text>
          `,
        )}
        ${names.map(
          (name, at) =>
            (names.length - 1 - at) % every === 0 &&
            html`
              <text x=${Math.min(x(at), width - 22)} y=${HEIGHT - 6} text-anchor="middle">
                ${name}
              </text>
            `,
        )}
        ${draw({ x, y, band })}
      </svg>
    </div>
  `;
}

export function Bars({ values, tone, most = ceiling(Math.max(...values)), ...plot }) {
  const draw = ({ x, y, band }) => {
    const width = Math.min(WIDEST_BAR, 0.7 * band);
    return values.map(
      (value, at) => html`
        <rect
          class="bar ${tone}"
          x=${x(at) - width / 2}
          y=${y(value)}
          width=${width}
          height=${y(0) - y(value)}
          rx="2"
        >
          <title>${plot.names[at]}: ${plot.write(value)}</title>
        </rect>
      `,
    );
  };
  return html`<${Plot} most=${most} draw=${draw} ...${plot} />`;
}

/** Each of `lines` has a `tone`, and for each name a point with its `interval`, or none. */
export function Curves({ lines, ...plot }) {
  const draw = ({ x, y }) =>
    lines.map(({ tone, points }) => {
      const own = points.flatMap((point, at) => (point ? [{ ...point, across: x(at) }] : []));
      const along = (pick) => own.map((point) => `${point.across} ${y(pick(point))}`);
      const edge = [...along((p) => p.interval[0]), ...along((p) => p.interval[1]).reverse()];
      return html`
        <g class=${tone}>
          <path class="band" d="M${edge.join("L")}Z" />
          <path class="line" d="M${along((point) => point.accuracy).join("L")}" />
          ${own.map((point) => html`<circle cx=${point.across} cy=${y(point.accuracy)} r="3" />`)}
        </g>
      `;
    });
  return html`<${Plot} most=${1} draw=${draw} ...${plot} />`;
}
