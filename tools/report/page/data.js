// Turns the rows that page.cc writes into objects that point at each other.
// The scripts of this folder are joined into one module, in the order that CMakeLists.txt gives.

// Exporters leave hundreds of these, which say little about the model: twins, dead nodes, constants and sizes.
function isRoutine({ rule, removed, added }) {
  const computing = (steps) => steps.map((step) => step.node).filter((node) => !node.isConstant);
  return ["cse", "dead-code", "fold-constants", "fold-subgraphs", "remove-identity"].includes(rule.name) ||
    [...computing(removed), ...computing(added)].every((node) => node.type.startsWith("int64"));
}

function readReport(data) {
  // Invisible characters could reorder or hide the text around them, so they are spelled out like control characters.
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  const texts = data.texts.map((text) => text.replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, spell));
  const text = (place) => texts[place];

  const passes = data.passes.map(([name, description, time, before, after, changed, diff], index) => ({
    index, name: text(name), description: text(description), time, before, after, changed, diff: diff.map(text),
    rewrites: [],
  }));
  const nodes = data.nodes.map(([op, name, type, details, sources], index) => ({
    index, op: text(op), name: text(name), type: text(type), details: details.map(text).filter(Boolean),
    sources: sources.map(text), isConstant: text(op) === "Constant",
  }));

  const descriptions = new Map(data.rules.map((pair) => pair.map(text)));
  const rules = new Map();
  const rewrites = data.rewrites.map(([ruleName, passIndex, valueRows, removed, added, replacements], index) => {
    const name = text(ruleName);
    const pass = passes[passIndex];
    if (!rules.has(name)) {
      rules.set(name, { index: rules.size, name, description: descriptions.get(name) ?? pass.description, rewrites: [] });
    }
    const values = valueRows.map(([name, type, node]) => ({ name: text(name), type: text(type), producer: nodes[node] }));
    const valuesAt = (places) => places.map((place) => values[place]);
    const withEdges = ([node, operands, results]) => ({
      node: nodes[node], operands: valuesAt(operands), results: valuesAt(results),
    });
    const rewrite = {
      index, rule: rules.get(name), pass, removed: removed.map(withEdges), added: added.map(withEdges),
      replacements: replacements.map(valuesAt),
    };
    rewrite.isRoutine = isRoutine(rewrite);
    pass.rewrites.push(rewrite);
    rewrite.rule.rewrites.push(rewrite);
    return rewrite;
  });

  const moment = ([pass, rewrite]) => (pass < 0 ? null : { pass: passes[pass], rewrite: rewrites[rewrite] });
  data.nodes.forEach(([, , , , , made, removed], index) => {
    Object.assign(nodes[index], { made: moment(made), removed: moment(removed) });
  });

  const step = ([op, label, kernel, fallback, node]) => ({
    op: text(op), label: text(label), kernel: text(kernel), fallback: text(fallback), node: nodes[node],
  });
  const plans = data.plans.map(([steps, buffers, arena, peak], index) => ({
    index, arena, peak, steps: steps.map(step),
    buffers: buffers.map(([name, offset, bytes, first, last]) => ({ name: text(name), offset, bytes, first, last })),
  }));
  const profile = data.profile.map(([row, time]) => ({ ...step(row), time }));

  return {
    model: text(data.model), failure: text(data.failure), inputNodes: data.inputNodes,
    passes, nodes, rewrites, rules: [...rules.values()], plans, profile,
    steps: data.steps.map(([number, loss, rate]) => ({ step: number, loss, rate })),
    validations: data.validations.map(([number, loss, accuracy]) => ({ step: number, loss, accuracy })),
  };
}

const report = readReport(JSON.parse(document.getElementById("data").textContent));

