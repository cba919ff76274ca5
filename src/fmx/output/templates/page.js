// Draws the view that each figure's choosers name. Every number was worked out beforehand.
const drawings = JSON.parse(document.getElementById("drawings").textContent);

function rowsOf(table) {
  const rows = [];
  for (const [name, column] of Object.entries(table)) {
    const values = column.text ? column.text.map((code) => drawings.texts[code]) : column;
    values.forEach((value, row) => ((rows[row] ??= {})[name] = value));
  }
  return rows;
}

function specOf(chart, view) {
  const datasets = Object.entries(view.data).map(([name, table]) => [name, rowsOf(drawings.tables[table])]);
  return {
    ...drawings.charts[chart],
    datasets: Object.fromEntries(datasets),
    width: "container",
    padding: { left: 2, top: 4, right: 12, bottom: 4 },
    autosize: { type: "fit-x", contains: "padding" },
  };
}

for (const [key, views] of Object.entries(drawings.figures)) {
  const figure = document.getElementById(key);
  const choosers = [...figure.querySelectorAll("select")];
  const holder = figure.querySelector(".charts");
  const places = views[0].charts.map(() => holder.appendChild(document.createElement("div")));
  let embedded = [];
  let drawing = Promise.resolve();

  async function draw(view) {
    holder.style.minHeight = `${holder.offsetHeight}px`; // The page must not jump meanwhile.
    embedded.forEach((old) => old.finalize());
    embedded = await Promise.all(
      view.charts.map((chart, n) =>
        vegaEmbed(places[n], specOf(chart, view), { renderer: "svg", actions: false }),
      ),
    );
    holder.style.minHeight = "";
    figure.querySelector(".shown").textContent = view.title;
    figure.dataset.drawn = views.indexOf(view);
  }

  function show(view) {
    choosers.forEach((chooser, n) => (chooser.value = view.choice[n]));
    drawing = drawing.then(() => draw(view)).catch(console.error);
  }

  // Where a combination does not exist, the chooser that was changed has its way.
  choosers.forEach((changed, n) =>
    changed.addEventListener("change", () =>
      show(
        views.find((view) => choosers.every((chooser, m) => chooser.value === view.choice[m])) ??
          views.find((view) => view.choice[n] === changed.value),
      ),
    ),
  );
  show(views[figure.dataset.opening]);
}
