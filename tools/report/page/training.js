// The view of a training run: its losses, its accuracy and its learning rate, step by step.

const formatReal = (number) => (number === null ? "" : String(Number(number.toPrecision(4))));

// A series has a label, a class and points [step, value]. All share their axes.
function drawCurves(allSeries, format) {
  const [left, top, width, height] = [76, 14, 1000, 260];
  const points = allSeries.flatMap((series) => series.points);
  const least = (of) => points.reduce((found, point) => Math.min(found, of(point)), Infinity);
  const most = (of) => -least((point) => -of(point));
  const [firstStep, lastStep] = [least(([step]) => step), most(([step]) => step)];
  const [low, high] = [Math.min(0, least(([, value]) => value)), most(([, value]) => value)];
  const x = (step) => left + (width * (step - firstStep)) / (lastStep - firstStep || 1);
  const y = (value) => top + height * (1 - (value - low) / (high - low || 1));
  const shares = [0, 0.25, 0.5, 0.75, 1];
  const ticks = new Set(shares.map((share) => Math.round(firstStep + share * (lastStep - firstStep))));
  return html("figure", {},
    svg("svg", { class: "arena", viewBox: `0 0 ${left + width + 40} ${top + height + 44}` },
      shares.map((share) => low + share * (high - low)).map((value) => [
        svg("line", { class: "grid", x1: left, x2: left + width, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value))]),
      [...ticks].map((step) => svg("text", { x: x(step), y: top + height + 18, "text-anchor": "middle" }, formatCount(step))),
      svg("text", { x: left + width / 2, y: top + height + 38, "text-anchor": "middle" }, "step"),
      allSeries.map((series) => svg("g", { class: `curve ${series.kind}` },
        svg("polyline", { points: series.points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ") }),
        series.points.length <= 60 && series.points.map(([step, value]) =>
          svg("circle", { cx: x(step), cy: y(value), r: 3 }, svg("title", {}, `step ${step}: ${format(value)}`)))))),
    html("p", {}, allSeries.map((series) => span(`curve ${series.kind}`, `● ${series.kind} `))));
}

function trainingView() {
  const { steps, validations } = report;
  const series = (kind, rows, field) =>
    ({ kind, points: rows.filter((row) => row[field] !== null).map((row) => [row.step, row[field]]) });
  const chart = (id, title, format, ...all) => {
    const drawn = all.filter((one) => one.points.length > 0);
    return drawn.length > 0 && section(id, title, drawCurves(drawn, format));
  };
  const last = validations.at(-1);
  const percent = (share) => (share === null ? "" : formatShare(share));
  return [
    html("h2", {}, "Training"),
    figures([["steps", formatCount(steps.at(-1)?.step ?? last.step)], ["last loss", formatReal(steps.at(-1)?.loss ?? null)],
      ["validation loss", formatReal(last?.loss ?? null)], ["validation accuracy", percent(last?.accuracy ?? null)],
    ].filter(([, value]) => value)),
    chart("loss", "Loss", formatReal, series("training", steps, "loss"), series("validation", validations, "loss")),
    chart("accuracy", "Accuracy", percent, series("validation", validations, "accuracy")),
    chart("rate", "Learning rate", formatReal, series("training", steps, "rate")),
    last && section("validations", "Validation", table([">step", ">loss", ">accuracy"], validations,
      (row) => [formatCount(row.step), formatReal(row.loss), percent(row.accuracy)])),
  ];
}
