// Unpacks what packed_data.c writes. report_facts.c and report_columns.c say what is in it.
"use strict";
/* global parseSafely, DecompressionStream */
/* exported PageData, runningSums */

function decodeNumbers(bytes, Type) {
  let count = 0;
  for (let at = 0; at < bytes.length; at++) count += bytes[at] < 128 ? 1 : 0;
  const numbers = new Type(count);
  for (let index = 0, at = 0; index < count; index++) {
    const isNegative = bytes[at] & 1;
    let number = (bytes[at] & 127) >> 1;
    for (let scale = 64; bytes[at++] >= 128; scale *= 128) number += (bytes[at] & 127) * scale;
    numbers[index] = isNegative ? -number - 1 : number;
  }
  return numbers;
}

// Turns a column of changes into what they come to, in place.
function runningSums(numbers) {
  for (let index = 1; index < numbers.length; index++) numbers[index] += numbers[index - 1];
  return numbers;
}

class PageData {
  static async unpack(base64) {
    const text = atob(base64);
    const deflated = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) deflated[at] = text.charCodeAt(at);
    const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
    return new PageData(new Uint8Array(await new Response(stream).arrayBuffer()));
  }

  constructor(bytes) {
    const text = (part) => new TextDecoder().decode(part);
    this.parts = new Map();
    this.columns = new Map();
    for (let at = 0; at < bytes.length;) {
      const end = bytes.indexOf(0, at);
      const name = text(bytes.subarray(at, end));
      at = end + 5 + new DataView(bytes.buffer).getUint32(end + 1, true);
      this.parts.set(name, bytes.subarray(end + 5, at));
    }
    this.facts = parseSafely(text(this.parts.get("facts")));
  }

  // A column is decoded when it is first needed.
  numbers(name, Type = Float64Array) {
    if (!this.columns.has(name)) this.columns.set(name, decodeNumbers(this.parts.get(name), Type));
    return this.columns.get(name);
  }

  ids(name) {
    return this.numbers(name, Int32Array);
  }
}
