// Steps through the slices. Without scripts, the page keeps the one that it opens with.
const controls = document.querySelector(".controls");
const stacks = [...document.querySelectorAll(".stack")];
const { axis, slice } = controls.elements;

function show(event) {
  const stack = stacks[axis.value];
  const positions = stack.querySelectorAll(".position");
  if (event?.target === slice) stack.dataset.shown = slice.value;
  const shown = stack.dataset.shown;
  for (const other of stacks) other.hidden = other !== stack;
  for (const part of stack.querySelectorAll("[data-slice]")) {
    part.hidden = part.dataset.slice !== shown;
  }
  slice.max = positions.length - 1;
  slice.disabled = positions.length === 1;
  slice.value = shown;
  controls.querySelector("output").value = positions[shown].textContent;
}

controls.addEventListener("input", show);
controls.hidden = false;
show();
