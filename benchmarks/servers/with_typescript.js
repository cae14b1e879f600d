// [PORT | --two-tools]. JSON replies on plain node:http, which is the SDK's fastest mode.
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const inputSchema = z.object({ a: z.number().int(), b: z.number().int() });

function make() {
  const server = new McpServer({ name: "bench", version: "1" });
  server.registerTool("add", { description: "Add two integers.", inputSchema }, async ({ a, b }) => ({
    content: [{ type: "text", text: String(a + b) }],
  }));
  return server;
}

function makeWithTwoTools() {
  const server = make();
  const inputSchema = z.object({
    name: z.string().describe("Whom to greet."),
    greeting: z.string().default("Hello").describe("The first word."),
  });
  server.registerTool("greet", { description: "Greet someone.", inputSchema }, async ({ name, greeting }) => ({
    content: [{ type: "text", text: `${greeting}, ${name}!` }],
  }));
  return server;
}

if (process.argv[2] === "--two-tools") {
  serveStdio(makeWithTwoTools);
} else if (process.argv[2]) {
  const { createServer } = await import("node:http");
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = await import("@modelcontextprotocol/node");
  const modern = toNodeHandler(createMcpHandler(make, { responseMode: "json" }));
  const session = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: () => crypto.randomUUID(),
    enableJsonResponse: true,
  });
  await make().connect(session);
  createServer((request, response) =>
    request.headers["mcp-method"] ? modern(request, response) : session.handleRequest(request, response),
  ).listen(Number(process.argv[2]), "127.0.0.1");
} else {
  serveStdio(make);
}
