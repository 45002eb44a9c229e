// fetch.js URL: prints the body, through the HTTP proxy in https_proxy.
const http = require("node:http");
const https = require("node:https");
const tls = require("node:tls");

const url = new URL(process.argv[2]);
const proxy = new URL(process.env.https_proxy);
http
  .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: `${url.host}:443` })
  .on("connect", (_, socket) => {
    const createConnection = () => tls.connect({ socket, servername: url.host });
    https.get(url, { createConnection }, (response) => response.pipe(process.stdout));
  })
  .end();
