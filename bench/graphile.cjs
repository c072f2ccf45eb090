// The peer of `delivery.py`: graphile-worker, posting each job as Amparo does. It finds its package through NODE_PATH.

const http = require("node:http");
const { run, runMigrations, Logger } = require("graphile-worker");

const [connectionString, url, concurrency] = process.argv.slice(2);
const agent = new http.Agent({ keepAlive: true });

/** @param {unknown} payload @returns {Promise<void>} */
const post = (payload) =>
  new Promise((resolve, reject) => {
    const request = http.request(url, { method: "POST", agent, headers: { "Content-Type": "application/json" } });
    request.on("response", (response) => response.resume().on("end", response.statusCode === 200 ? resolve : reject));
    request.on("error", reject).end(JSON.stringify(payload));
  });

const options = { connectionString, logger: new Logger(() => () => {}) };
if (url) run({ ...options, concurrency: Number(concurrency), maxPoolSize: Number(concurrency), taskList: { post } });
else runMigrations(options);
