"use strict";
// The map and the table of the scene page. Every value is inserted as text or as an attribute, never as markup.
const scenes = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

const PAGE_SIZE = 200; // table rows
const MAX_LABELED_MARKERS = 150;
const MAP_MARGIN = 0.04; // as a fraction of the scene, for the labels of targets at its edge
const ZOOM_STEP = 1.3;
const MAX_SCALE_BAR_PIXELS = 160;
const THUMBNAIL_PIXELS = 72; // the height in scene.html's style sheet
const STATUS_STYLES = {
  dark: { color: "#ff4d3d", text: "dark: no AIS" },
  matched: { color: "#2fc9a0", text: "matched" },
  unknown: { color: "#ffb000", text: "no AIS coverage" },
  ship: { color: "#ffb000", text: "likely ship" },
  "not detected": { color: "#c792ff", text: "AIS, not detected" },
  other: { color: "#4cb2ff", text: "other target" },
};
const formatDegrees = (value, positive, negative) => `${Math.abs(value).toFixed(4)}° ${value < 0 ? negative : positive}`;
const COLUMNS = {
  id: { title: "id" },
  thumbnail: { title: "chip" },
  status: { title: "status", format: (status) => STATUS_STYLES[status].text },
  confidence: { title: "confidence", format: (value) => value.toFixed(2) },
  length_m: { title: "length", format: (value) => `${Math.round(value)} m` },
  label: { title: "class" },
  flags: { title: "flags", format: (flags) => flags.replaceAll("|", ", ") },
  mmsi: { title: "MMSI" },
  ais_name: { title: "name" },
  ais_type: { title: "AIS type" },
  latitude: { title: "latitude", format: (value) => formatDegrees(value, "N", "S") },
  longitude: { title: "longitude", format: (value) => formatDegrees(value, "E", "W") },
};
const SEARCHED_COLUMNS = ["id", "status", "label", "flags", "mmsi", "ais_name", "ais_type"];
const collator = new Intl.Collator("en", { numeric: true });
const state = {
  scene: null,
  hiddenStatuses: new Set(),
  sortColumn: null,
  isDescending: false,
  rowLimit: 0,
  selectedRow: null,
  viewBox: null,
};

function appendElement(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const isEmpty = (value) => value === null || value === undefined || value === "";
const formatCell = (row, column) => (isEmpty(row[column]) ? "" : (COLUMNS[column].format ?? String)(row[column]));
const formatCount = (count) => count.toLocaleString("en");

/** Compare two cells in the current sort direction. Empty cells come last in both directions. */
function compareCells(a, b) {
  if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
  const order = typeof a === "number" ? a - b : collator.compare(a, b);
  return state.isDescending ? -order : order;
}

function getVisibleRows() {
  const query = $("#filter").value.toLowerCase();
  const matchesQuery = (row) => SEARCHED_COLUMNS.some((column) => formatCell(row, column).toLowerCase().includes(query));
  const rows = state.scene.rows.filter((row) => !state.hiddenStatuses.has(row.status) && matchesQuery(row));
  const column = state.sortColumn;
  return column ? rows.sort((a, b) => compareCells(a[column], b[column])) : rows;
}

function renderHeader(columns) {
  $("thead").replaceChildren();
  const headerRow = appendElement($("thead"), "tr");
  for (const column of columns) {
    const isSorted = column === state.sortColumn;
    const direction = state.isDescending ? "descending" : "ascending";
    const cell = appendElement(headerRow, "th", { "aria-sort": isSorted ? direction : "none" });
    appendElement(cell, "button", {}, COLUMNS[column].title).onclick = () => {
      Object.assign(state, { isDescending: isSorted && !state.isDescending, sortColumn: column });
      renderRows();
    };
  }
}

function renderTable(rows) {
  const columns = Object.keys(COLUMNS).filter((column) => state.scene.rows.some((row) => !isEmpty(row[column])));
  renderHeader(columns);
  $("tbody").replaceChildren();
  const pageRows = rows.slice(0, state.rowLimit);
  if (rows.includes(state.selectedRow) && !pageRows.includes(state.selectedRow)) pageRows.unshift(state.selectedRow);
  for (const row of pageRows) {
    const tableRow = appendElement($("tbody"), "tr", { class: row === state.selectedRow ? "selected" : "" });
    tableRow.onclick = () => selectRow(row);
    for (const column of columns) renderCell(appendElement(tableRow, "td", { class: column }), row, column);
  }
  $("#count").textContent = `${formatCount(pageRows.length)} of ${formatCount(rows.length)} rows`;
  $("#more").hidden = rows.length <= state.rowLimit;
}

function renderCell(cell, row, column) {
  if (column === "status") appendElement(cell, "i", { style: `color: ${STATUS_STYLES[row.status].color}` });
  if (column !== "thumbnail") {
    cell.append(formatCell(row, column));
  } else if (row.thumbnail) {
    const figure = appendElement(cell, "figure");
    appendElement(figure, "img", { src: row.thumbnail, alt: `Target ${row.id}` });
    state.scene.bands.forEach((band, index) => {
      appendElement(figure, "span", { style: `left: ${THUMBNAIL_PIXELS * index + 3}px` }, band);
    });
  }
}

function renderMarkers(rows) {
  const { x, y, width, height } = state.viewBox;
  const frame = $("#frame").getBoundingClientRect();
  const scale = Math.max(width / frame.width, height / frame.height); // map pixels per screen pixel
  $("#map").setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
  $("#markers").replaceChildren();
  const rowsInView = rows.filter(
    ({ position }) =>
      Math.abs(position[0] - x - width / 2) < (scale * frame.width) / 2 &&
      Math.abs(position[1] - y - height / 2) < (scale * frame.height) / 2,
  );
  const hasLabels = rowsInView.length <= MAX_LABELED_MARKERS;
  const radius = (hasLabels ? 11 : 3) * scale;
  for (const row of rowsInView) {
    const [cx, cy] = row.position;
    const { color } = STATUS_STYLES[row.status];
    const attributes = { cx, cy, r: radius, stroke: color, class: row === state.selectedRow ? "selected" : "" };
    appendElement($("#markers"), "circle", attributes).onclick = () => selectRow(row);
    if (hasLabels && row.id) {
      appendElement($("#markers"), "text", { x: cx + radius, y: cy - radius, fill: color, "font-size": 12 * scale }, row.id);
    }
  }
  renderScaleBar(scale * state.scene.pixelSize);
}

function renderScaleBar(metersPerPixel) {
  $("#scale").hidden = $("#north").hidden = !metersPerPixel;
  if (!metersPerPixel) return;
  const maxMeters = MAX_SCALE_BAR_PIXELS * metersPerPixel;
  const decade = 10 ** Math.floor(Math.log10(maxMeters));
  const meters = [5, 2, 1].map((step) => step * decade).find((length) => length <= maxMeters);
  $("#scale").style.width = `${meters / metersPerPixel}px`;
  $("#scale").textContent = meters >= 1000 ? `${meters / 1000} km` : `${meters} m`;
}

function renderRows() {
  const rows = getVisibleRows();
  renderTable(rows);
  renderMarkers(rows);
}

function renderLegend() {
  $("#legend").replaceChildren();
  for (const [status, { color, text }] of Object.entries(STATUS_STYLES)) {
    const count = state.scene.rows.filter((row) => row.status === status).length;
    if (!count) continue;
    const label = appendElement($("#legend"), "label");
    const checkbox = appendElement(label, "input", { type: "checkbox", value: status });
    checkbox.checked = !state.hiddenStatuses.has(status);
    checkbox.onchange = () => {
      state.hiddenStatuses[checkbox.checked ? "delete" : "add"](status);
      renderRows();
    };
    appendElement(label, "i", { style: `color: ${color}` });
    label.append(`${text} (${formatCount(count)})`);
  }
}

function selectRow(row) {
  state.selectedRow = row;
  renderRows();
  $("tr.selected")?.scrollIntoView({ block: "nearest" });
}

function selectScene(scene) {
  const [width, height] = scene.size;
  const extent = 1 + 2 * MAP_MARGIN;
  const viewBox = { x: -MAP_MARGIN * width, y: -MAP_MARGIN * height, width: extent * width, height: extent * height };
  Object.assign(state, { scene, rowLimit: PAGE_SIZE, selectedRow: null, viewBox });
  $("#time").textContent = scene.time ? `${scene.time.slice(0, 10)} ${scene.time.slice(11, 19)} UTC.` : "";
  $("#description").textContent = scene.description;
  $("#map").replaceChildren();
  if (scene.image) appendElement($("#map"), "image", { href: scene.image, width, height });
  appendElement($("#map"), "g", { id: "markers" });
  renderLegend();
  renderRows();
}

function zoomMap(event) {
  event.preventDefault();
  const cursor = new DOMPoint(event.clientX, event.clientY).matrixTransform($("#map").getScreenCTM().inverse());
  const { x, y, width, height } = state.viewBox;
  const maxFactor = ((1 + 2 * MAP_MARGIN) * state.scene.size[0]) / width;
  const factor = Math.min(event.deltaY > 0 ? ZOOM_STEP : 1 / ZOOM_STEP, maxFactor);
  state.viewBox = {
    x: cursor.x - (cursor.x - x) * factor,
    y: cursor.y - (cursor.y - y) * factor,
    width: width * factor,
    height: height * factor,
  };
  renderMarkers(getVisibleRows());
}

function panMap(event) {
  if (!event.buttons || !(event.movementX || event.movementY)) return;
  const zoom = $("#map").getScreenCTM().a;
  state.viewBox.x -= event.movementX / zoom;
  state.viewBox.y -= event.movementY / zoom;
  renderMarkers(getVisibleRows());
}

$("#map").onwheel = zoomMap;
$("#map").onpointermove = panMap;
$("#filter").oninput = window.onresize = renderRows;
$("#more").onclick = () => {
  state.rowLimit += PAGE_SIZE;
  renderRows();
};
scenes.forEach((scene, index) => appendElement($("#scene"), "option", { value: index }, scene.name));
$("#scene").hidden = scenes.length < 2;
$("#scene").onchange = () => selectScene(scenes[$("#scene").value]);
selectScene(scenes[0]);
