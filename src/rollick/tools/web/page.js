"use strict";

const ROW_HEIGHT = Math.sqrt(3) / 2; // of hexagons that are 1 apart
const byId = id => document.getElementById(id);
const percent = chance => `${Math.round(100 * chance)}%`;
const signed = value => (value > 0 ? "+" : "") + Number(value.toFixed(2));

let view = null;
let waiting = false;
let lifted = null; // the square whose piece is about to move

// Whatever comes from the game is set as text, never as markup.
function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

async function send(request) {
  if (waiting) return;
  waiting = true;
  try {
    do {
      const headers = { "Content-Type": "application/json" };
      view = await (await fetch("game", { method: "POST", headers, body: JSON.stringify(request) })).json();
      lifted = null;
      draw();
      request = { do: "reply" };
    } while (view.turn === "agent" && !view.error);
  } catch {
    byId("error").textContent = "The game has stopped. Its terminal says why.";
  } finally {
    waiting = false;
  }
}

function draw() {
  document.title = byId("game").textContent = view.game;
  byId("status").textContent = status();
  byId("status").className = `seat-${view.person}`;
  byId("error").textContent = view.error ?? "";
  byId("undo").disabled = !view.can_undo;
  byId("board").toggleAttribute("hidden", !view.board);
  if (view.board) drawBoard(view.board);
  if (view.drawing) drawOwn(view.drawing);
  drawButtons();
  drawEstimate();
  drawStrengths();
  drawLog();
}

function status() {
  const seat = `You are ${view.seats[view.person]}.`;
  if (view.turn !== "over") return `${seat} ${view.turn === "person" ? "Your move." : "The agent is thinking."}`;
  const own = view.returns[view.person];
  const others = view.returns.filter((_, index) => index !== view.person);
  if (others.every(other => other === own)) return own ? `Everyone earned ${signed(own)}.` : "A draw.";
  return `${own >= Math.max(...others) ? "You win" : "You lose"}, with ${signed(own)}.`;
}

function drawBoard({ cells, places, slides, hexagonal }) {
  const board = byId("board");
  const [rows, columns] = [cells.length, cells[0].length];
  const centre = (row, column) => (hexagonal ? [column + row / 2, row * ROW_HEIGHT] : [column, row]);
  const [right, bottom] = centre(rows - 1, columns - 1);
  const margin = hexagonal ? 1 : 0.55;
  board.replaceChildren();
  board.setAttribute("viewBox", `${-margin} ${-margin} ${right + 2 * margin} ${bottom + 2 * margin}`);
  if (hexagonal) drawEdges(board, centre, rows, columns);
  const legal = new Map(view.moves.map(move => [move.index, move]));
  const squares = cells.flatMap((line, row) => line.map((piece, column) => ({ row, column, piece })));
  const moveOf = ({ row, column }) => places[row][column];
  // Where a move is a whole column, its piece falls to the lowest empty square, and the latest lies on top.
  const targets = new Map(squares.filter(square => !square.piece).map(square => [moveOf(square), square]));
  const latest = squares.find(square => square.piece && moveOf(square) === view.log.at(-1)?.index);
  for (const square of squares) {
    const group = add(board, "g", { transform: `translate(${centre(square.row, square.column)})` });
    if (hexagonal) add(group, "path", { class: "square", d: "M0-.55.476-.275V.275L0 .55-.476.275V-.275Z" });
    else add(group, "rect", { class: "square", x: -0.475, y: -0.475, width: 0.95, height: 0.95, rx: 0.1 });
    if (square.piece) add(group, "circle", { class: `piece seat-${square.piece > 0 ? 0 : 1}`, r: 0.38 });
    if (Math.abs(square.piece) > 1) add(group, "text", { class: "kind" }, Math.abs(square.piece));
    else if (square === latest) add(group, "circle", { class: "latest", r: 0.07 });
    const move = legal.get(moveOf(square));
    const here = String([square.row, square.column]);
    const slide = slides.find(({ from, to }) => String(from) === lifted && String(to) === here);
    if (slide) offer(group, legal.get(slide.index), true);
    else if (move) offer(group, move, (targets.get(move.index) ?? square) === square);
    else if (slides.some(({ from }) => String(from) === here)) offerPiece(group, here);
  }
}

// In Hex the first seat joins the top to the bottom, and the second the sides.
function drawEdges(board, centre, rows, columns) {
  const [top, left, bottom, right] = [-0.85, -0.85, rows - 0.15, columns - 0.15];
  const line = (from, to) => `M${centre(...from)}L${centre(...to)}`;
  const across = [top, bottom].map(row => line([row, 0], [row, columns - 1])).join("");
  const down = [left, right].map(column => line([0, column], [rows - 1, column])).join("");
  add(board, "path", { class: "edge seat-0", d: across });
  add(board, "path", { class: "edge seat-1", d: down });
}

function asButton(group, label) {
  for (const [name, value] of [["role", "button"], ["tabindex", 0], ["aria-label", label]]) {
    group.setAttribute(name, value);
  }
  group.onkeydown = event => [" ", "Enter"].includes(event.key) && group.onclick();
}

function offerPiece(group, square) {
  group.setAttribute("class", lifted === square ? "legal lifted" : "legal");
  group.onclick = () => {
    lifted = lifted === square ? null : square;
    draw();
  };
  asButton(group, `The piece at ${square}`);
}

function offer(group, move, isTarget) {
  group.setAttribute("class", "legal");
  group.onclick = () => send({ move: move.index });
  if (!isTarget) return;
  asButton(group, move.name);
  const shown = byId("hints").checked && move.chance !== null;
  const strength = shown ? 0.1 + 0.5 * move.chance : 0.15;
  add(group, "circle", { class: `hint seat-${view.person}`, r: shown ? 0.38 : 0.12, opacity: strength });
  if (shown && move.chance >= 0.005) add(group, "text", {}, percent(move.chance));
}

function drawOwn({ image, text }) {
  byId("picture").hidden = !image;
  byId("text").hidden = !text;
  if (image) byId("picture").src = image;
  byId("text").textContent = text ?? "";
}

function drawButtons() {
  byId("moves").replaceChildren();
  const { places = [], slides = [] } = view.board ?? {};
  const onBoard = new Set([...places.flat(), ...slides.map(slide => slide.index)]);
  for (const move of view.moves.filter(move => !onBoard.has(move.index))) {
    const button = add(byId("moves"), "button", {}, move.name);
    if (byId("hints").checked && move.chance !== null) add(button, "small", {}, ` ${percent(move.chance)}`);
    button.onclick = () => send({ move: move.index });
  }
}

function drawEstimate() {
  if (view.turn === "agent") return;
  byId("estimate").hidden = view.estimate === null;
  if (view.estimate === null) return;
  byId("estimate-text").textContent = `It expects you to earn ${signed(view.estimate)}`;
  byId("estimate-bar").className = `seat-${view.person}`;
  byId("estimate-bar").style.width = percent((1 + Math.max(-1, Math.min(1, view.estimate))) / 2);
}

function drawStrengths() {
  byId("strength").replaceChildren();
  for (const value of view.strengths) {
    const name = value < 0 ? "varied moves" : value ? `search of ${value} simulations` : "its first thought";
    add(byId("strength"), "option", { value }, name);
  }
  byId("strength").value = view.strength;
}

function drawLog() {
  byId("log").replaceChildren();
  for (const note of [...view.log].reverse()) {
    const item = add(byId("log"), "li");
    add(item, "b", { class: `seat-${note.seat}`, title: view.seats[note.seat] }, note.name);
    const favourites = note.seat === view.person ? [] : (note.favourites ?? []).filter(([, chance]) => chance >= 0.005);
    add(item, "small", {}, favourites.map(([name, chance]) => `${name}: ${percent(chance)}`).join(", "));
  }
}

for (const name of ["undo", "swap", "restart"]) byId(name).onclick = () => send({ do: name });
byId("strength").onchange = event => send({ strength: Number(event.target.value) });
byId("hints").onchange = draw;
send({});
