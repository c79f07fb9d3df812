// Hooks that call the API: a task follows the user's choices, and an action waits for a button.

import { json } from "./api.js";
import { redraw, useEffect, useMemo, useRef, useState } from "./ui.js";

export const TYPING = 250; // milliseconds to wait for the next key

// Runs `work(signal)` whenever `inputs` change, and drops the run before. A false `work` runs nothing.
//   data, error  the outcome for the present inputs; never that of earlier ones
//   last         the latest outcome with its `inputs`, to show while loading
// `poll(data)` gives the milliseconds until the work is repeated, or false. A new `revision`
// repeats it too, but keeps `data` meanwhile.
export function useTask(work, inputs, { delay = 0, poll, revision } = {}) {
  const [attempt, setAttempt] = useState(0);
  const [last, setLast] = useState({});
  const key = work ? JSON.stringify(inputs) : null;
  const run = `${attempt} ${revision}`;

  useEffect(() => {
    if (!work) return setLast({});
    const aborter = new AbortController();
    const { signal } = aborter;
    let data;
    async function step() {
      let error;
      try {
        data = await work(signal);
      } catch (caught) {
        error = caught;
        if (!error.isTransient) data = undefined; // a poll that fails briefly keeps what it had
      }
      if (signal.aborted) return;
      setLast({ key, run, inputs, data, error });
      const wait = data && poll?.(data);
      if (wait) timer = setTimeout(step, wait);
    }
    let timer = setTimeout(step, delay);
    return () => {
      clearTimeout(timer);
      aborter.abort();
    };
  }, [key, run]);

  const { data, error } = last.key === key ? last : {};
  const loading = key !== null && (last.key !== key || last.run !== run);
  return { data, error, loading, last: work ? last : {}, reload: () => setAttempt((n) => n + 1) };
}

export const useCall = (call, options) =>
  useTask(call && ((signal) => json(call, signal)), call, options);

let revision = 0;

// Says that a data set, model or job was stored, changed or deleted.
export function storageChanged() {
  revision++;
  redraw();
}

// Runs `work(signal)` at first, and again after `storageChanged`.
export const useOnStorageChange = (work) => useTask(work, true, { revision });

// A call that reads what is stored. It is sent again after `storageChanged`.
export const useStored = (call, options) => useCall(call, { ...options, revision });

// `run(work)` calls `work(signal)`, unless an earlier one is still running. The signal aborts when
// the component is removed. `retry` repeats the latest work.
export function useAction() {
  const [state, setState] = useState({});
  const running = useRef(false);
  const aborter = useMemo(() => new AbortController(), []);
  useEffect(() => () => aborter.abort(), []);

  async function run(work) {
    if (running.current) return;
    running.current = true;
    setState((before) => ({ ...before, busy: true }));
    try {
      setState({ data: await work(aborter.signal) });
    } catch (error) {
      setState({ error, retry: () => run(work) });
    } finally {
      running.current = false;
    }
  }
  return { ...state, run };
}
