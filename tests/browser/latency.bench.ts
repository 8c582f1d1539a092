// Times an edit on its way to the three panes, beside the native command printing the same three views.
import { cpus } from "node:os";
import { chain, EXAMPLES, example, type Lab, test, tirlab } from "./lab";

const EDITS = 15;
const TWO_FRAMES = 2000 / 60;
const median = (times: number[]) => times.sort((a, b) => a - b)[times.length >> 1];

/** From the keystroke until the last pane's new content is in the document and laid out. */
async function timeEdit(lab: Lab) {
  const timing = await lab.page.evaluateHandle(() => {
    let start = 0;
    addEventListener("keydown", (event) => (start ||= event.timeStamp), { capture: true, once: true });
    const done = new Promise<number>((resolve) => {
      const observer = new MutationObserver(() => {
        observer.disconnect();
        // The page fills all three panes in one task.
        setTimeout(() => resolve(document.body.offsetHeight && performance.now() - start));
      });
      observer.observe(document.querySelector(".graph svg > g") as Element, { childList: true });
    });
    return { done };
  });
  await lab.page.keyboard.press("Enter");
  const time = await timing.evaluate(({ done }) => done);
  await lab.settled();
  return time;
}

function timeCommand(text: string) {
  const start = performance.now();
  for (const view of [["tree"], ["graph", "--format", "svg"], ["tir"]]) tirlab(["show", "-", "--stage", ...view], text);
  return performance.now() - start;
}

test("edit latency", async ({ lab, browser }) => {
  const rows = [];
  for (const [program, text] of [...EXAMPLES.map((name) => [name, example(name)]), ["1,000 operators", chain(1000)]]) {
    await lab.write(text);
    const edits = [];
    for (let edit = 0; edit < EDITS; edit++) edits.push(await timeEdit(lab));
    const [page, command] = [median(edits), median(edits.map(() => timeCommand(text)))];
    const within = page <= Math.max(3 * command, TWO_FRAMES);
    rows.push({ program, "page ms": Number(page.toFixed(1)), "command ms": Number(command.toFixed(1)), within });
  }
  console.log(`Median of ${EDITS} edits, in Chromium ${browser.version()} on ${cpus().length} × ${cpus()[0].model}`);
  console.table(rows);
});
