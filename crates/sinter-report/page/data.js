// The types of src/model.rs, and their unpacking. All files of this folder become one script.

/**
 * @typedef {object} Overview
 * @property {string} output
 * @property {string} version
 * @property {{wallSeconds: number, cpuSeconds: number, phases: Phase[]}} measures
 * @property {[name: string, seconds: number][]} planSteps
 * @property {Job[]} jobs
 * @property {{summary: string, changes: string[]}} cache
 * @property {[kind: string, bytes: number][]} sections
 * @property {{gain: string, flags: string, text: string}[]} advice
 * @property {boolean} hasProfile
 * @property {Trace[]} traces
 * @property {string[]} files
 * @property {[name: string, file: number, bytes: number, heat: ?number][]} functions
 */

/** @typedef {{name: string, start: number, seconds: number, peakBytes: number}} Phase */

/**
 * @typedef {object} Job
 * @property {?number} largest
 * @property {number} instructions
 * @property {number} codeBytes
 * @property {number} start
 * @property {number} seconds
 * @property {?{parse: number, optimize: number, codegen: number, peakBytes: number}} usage
 * @property {Cause[]} causes
 */

/** @typedef {{text: string, symbols: [name: string, index: ?number][], count: number}} Cause */
/** @typedef {{starts: number, completions: number, share: number, lines: TraceLine[]}} Trace */

/**
 * @typedef {object} TraceLine
 * @property {number} function
 * @property {number} depth
 * @property {?number} line
 * @property {number} block
 * @property {string} source
 * @property {number} exits
 */

/**
 * @typedef {object} Detail
 * @property {string} symbol
 * @property {number} line
 * @property {?number} job
 * @property {string} [fate]
 * @property {number} [standIn]
 * @property {[entries: number, share: number]} [work]
 */

/** @typedef {[depth: number, line: number, callee: ?number, runs: ?number, reason: number]} Call */
/** @typedef {{outcome: string, cause: string, text: string}} Reason */
/** @typedef {{reasons: Reason[], rows: Call[][]}} Calls */

/**
 * A function that unpacks one part of the data, the first time that it is called.
 * @param {string} name
 * @returns {() => Promise<any>}
 */
function part(name) {
  const unpack = () => {
    const letters = atob(find(`#${name}-data`).textContent ?? "");
    const bytes = new Uint8Array(letters.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
    const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(json).json();
  };
  /** @type {Promise<any> | undefined} */
  let unpacked;
  return () => (unpacked ??= unpack());
}

/** @type {Overview} */
const report = await part("overview")();
/** @type {() => Promise<Detail[]>} */
const loadDetails = part("details");
/** @type {() => Promise<Calls>} */
const loadCalls = part("calls");
