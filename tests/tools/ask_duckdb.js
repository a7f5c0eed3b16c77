// Runs SQL in DuckDB. Each line of input is a list of statements in JSON, and each line of output
// the rows of the last of them, or an error's text.
/* eslint-env node */
const readline = require("readline");
const { DuckDBInstance } = require("@duckdb/node-api");

function plain(key, value) {
  return typeof value === "bigint" ? { integer: value.toString() } : value;
}

async function main() {
  const instance = await DuckDBInstance.create(":memory:", {
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
  });
  const connection = await instance.connect();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    let answer;
    try {
      for (const statement of JSON.parse(line)) {
        answer = (await connection.runAndReadAll(statement)).getRowsJS();
      }
    } catch (error) {
      answer = error.message;
    }
    console.log(JSON.stringify(answer, plain));
  }
}

main();
