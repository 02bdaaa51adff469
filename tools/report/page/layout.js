// A layered layout for the small acyclic graph of one rewrite, after Sugiyama: rank, order, then place.

const GAP_X = 18;
const GAP_Y = 28;
const MARGIN = 8;
const SWEEPS = 4;

// `vertices` have a width, a height and `inputs`, which come earlier in the list. Gives each its centre `x` and its
// top `y`, and returns the size of the drawing and the points of each edge.
function layOut(vertices) {
  rank(vertices);
  const { layers, routes } = splitIntoLayers(vertices);
  order(layers);
  place(layers);

  const cells = layers.flat();
  const left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  let top = MARGIN;
  for (const layer of layers) {
    const height = largest(layer, (cell) => cell.height);
    for (const cell of layer) {
      Object.assign(cell, { x: cell.x - left + MARGIN, y: top + (height - cell.height) / 2, top, bottom: top + height });
    }
    top += height + GAP_Y;
  }
  const width = largest(cells, (cell) => cell.x + cell.width / 2) + MARGIN;
  return { width, height: top - GAP_Y + MARGIN, edges: routes.map(pointsOf) };
}

// Each vertex goes as far down as its users allow, which keeps the edges from inputs short.
function rank(vertices) {
  for (const vertex of vertices) vertex.depth = 0;
  for (const vertex of [...vertices].reverse()) {
    for (const input of vertex.inputs) input.depth = Math.max(input.depth, vertex.depth + 1);
  }
  const deepest = largest(vertices, (vertex) => vertex.depth);
  for (const vertex of vertices) vertex.rank = deepest - vertex.depth;
}

// An edge gets an empty cell in each layer that it crosses, so that it passes between the vertices there.
function splitIntoLayers(vertices) {
  const layers = Array.from({ length: largest(vertices, (vertex) => vertex.rank) + 1 }, () => []);
  const add = (cell, rank) => layers[rank][layers[rank].push(Object.assign(cell, { above: [], below: [] })) - 1];
  const routes = [];
  for (const vertex of vertices) {
    add(vertex, vertex.rank);
    for (const input of vertex.inputs) {
      const route = [input];
      for (let rank = input.rank + 1; rank < vertex.rank; ++rank) route.push(add({ width: 0, height: 0 }, rank));
      route.push(vertex);
      for (let i = 1; i < route.length; ++i) {
        route[i - 1].below.push(route[i]);
        route[i].above.push(route[i - 1]);
      }
      routes.push(route);
    }
  }
  return { layers, routes };
}

// Visits the layers upwards and downwards in turn, with the mean `x` of each cell's neighbours on the side just visited.
function sweep(layers, visit) {
  for (let round = 0; round < 2 * SWEEPS + 1; ++round) {
    const side = round % 2 ? "above" : "below";
    for (const layer of round % 2 ? layers : [...layers].reverse()) {
      for (const cell of layer) {
        cell.wish = cell[side].length ? sum(cell[side], (other) => other.x) / cell[side].length : cell.x;
      }
      visit(layer);
    }
  }
}

function order(layers) {
  const number = (layer) => layer.forEach((cell, position) => (cell.x = position - layer.length / 2));
  layers.forEach(number);
  sweep(layers, (layer) => number(layer.sort((a, b) => a.wish - b.wish)));
}

// Cells that would overlap move as one block, to the mean of their wishes: the least squares fit that keeps the order.
function place(layers) {
  sweep(layers, (layer) => {
    const blocks = [];
    let offset = 0;
    for (const cell of layer) {
      cell.offset = offset + cell.width / 2;
      offset += cell.width + GAP_X;
      let block = { cells: [cell], shift: cell.wish - cell.offset };
      while (blocks.length && blocks.at(-1).shift > block.shift) {
        const cells = blocks.pop().cells.concat(block.cells);
        block = { cells, shift: sum(cells, (member) => member.wish - member.offset) / cells.length };
      }
      blocks.push(block);
    }
    for (const { cells, shift } of blocks) for (const cell of cells) cell.x = cell.offset + shift;
  });
}

// Edges are straight within a layer and bend only between two, where there is nothing to run into.
function pointsOf(route) {
  const [from, to] = [route[0], route.at(-1)];
  const port = (cell, neighbours, other) => {
    const position = [...neighbours].sort((a, b) => a.x - b.x).indexOf(other);
    return cell.x + (position - (neighbours.length - 1) / 2) * Math.min(28, cell.width / (neighbours.length + 1));
  };
  const [start, end] = [port(from, from.below, route[1]), port(to, to.above, route.at(-2))];
  return [
    [start, from.y + from.height], [start, from.bottom],
    ...route.slice(1, -1).flatMap((cell) => [[cell.x, cell.top], [cell.x, cell.bottom]]),
    [end, to.top - 6], [end, to.y],
  ];
}

