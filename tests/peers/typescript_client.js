// The official TypeScript client. Takes and prints what python_client.py does; MODE "v1" picks 1.x.
const [mode, calls, ...target] = process.argv.slice(2);
const old = mode === "v1";
const load = (oldPath, newPath = "") =>
  import(old ? `@modelcontextprotocol/sdk/${oldPath}.js` : `@modelcontextprotocol/client${newPath}`);

const { Client } = await load("client/index");
const { StreamableHTTPClientTransport } = await load("client/streamableHttp");
const { StdioClientTransport } = await load("client/stdio", "/stdio");

for (let left = Number(process.env.SESSIONS ?? 1); left > 0; left--) {
  const client = new Client(
    { name: "peer", version: "1" },
    { capabilities: { elicitation: {} }, ...(old ? {} : { versionNegotiation: { mode } }) },
  );
  const elicitation = old ? (await load("types")).ElicitRequestSchema : "elicitation/create";
  client.setRequestHandler(elicitation, ({ params }) => {
    const [[name, field]] = Object.entries(params.requestedSchema.properties);
    return { action: "accept", content: { [name]: field.enum?.[0] ?? true } };
  });
  const transport = target[0].startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target[0]))
    : new StdioClientTransport({ command: target[0], args: target.slice(1) });
  await client.connect(transport);

  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const texts = [];
  for (const [name, values] of JSON.parse(calls)) {
    texts.push((await client.callTool({ name, arguments: values })).content[0].text);
  }
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion?.(), tools, texts }));
  await client.close();
}
