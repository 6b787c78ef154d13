"use strict";

const dataIn = element => JSON.parse(element.querySelector("script").textContent);

function connectSlider(panel) {
  const stops = dataIn(panel);
  const input = panel.querySelector("input");
  const show = () => {
    const stop = stops[input.valueAsNumber];
    input.setAttribute("aria-valuetext", stop.gamma);
    panel.querySelector("output").textContent = stop.gamma;
    panel.querySelector("[role=status]").textContent = stop.note;
    panel.querySelectorAll("tbody tr").forEach((row, at) => {
      const [left, width] = stop.bars[at] ?? [0, 0];
      row.querySelector(".value").textContent = stop.values[at] ?? "";
      const bar = row.querySelector(".bar");
      Object.assign(bar.style, { marginLeft: `${left}%`, width: `${width}%` });
      bar.classList.toggle("negative", stop.values[at]?.startsWith("\u2212") ?? false);
      const action = row.querySelector(".action");
      if (action) {
        action.textContent = stop.actions[at] ?? "";
        action.classList.toggle("changed", stop.changed[at] ?? false);
      }
    });
  };
  input.addEventListener("input", show);
  show();
}

function connectDerivations(select) {
  select.addEventListener("change", () => {
    document.querySelectorAll(".derivation").forEach((each, at) => (each.hidden = at !== select.selectedIndex));
  });
}

function draw(figure) {
  const { data, layout } = dataIn(figure);
  const plot = figure.querySelector(".plot");
  plot.style.height = `${layout.height ?? 420}px`;
  if (layout.width) {
    plot.style.width = `${layout.width}px`;
    const hint = figure.previousElementSibling;
    new ResizeObserver(() => (hint.hidden = figure.clientWidth >= layout.width)).observe(figure);
  }
  const config = { responsive: !layout.width, displaylogo: false, modeBarButtons: [["toImage", "resetViews"]] };
  return Plotly.newPlot(plot, data, layout, config);
}

document.querySelectorAll(".slider").forEach(connectSlider);
document.querySelectorAll("#derived").forEach(connectDerivations);
Promise.all([...document.querySelectorAll("figure")].map(draw)).then(() => (document.body.dataset.drawn = "yes"));
