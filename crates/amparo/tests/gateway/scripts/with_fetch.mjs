const [method, url, body] = process.argv.slice(2);
const response = await fetch(url, { method, body: body || undefined });
process.stdout.write(`${response.status} ${response.headers.get("amparo-outcome")} ${await response.text()}`);
