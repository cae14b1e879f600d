"""The doctor's fixes. Their English is in `ferrule.doctor`."""

TEXTS = {
    "Start the server, or correct its address or command.": ("启动服务器，或更正它的地址或命令。"),
    (
        "Run the command yourself, and fix the error in its stderr. The usual cause is a wrong "
        "interpreter, working directory or environment variable."
    ): ("手动运行该命令，按 stderr 的提示修复。常见原因是解释器、工作目录或环境变量不对。"),
    "Check the server behind the proxy, and the proxy's address for it.": (
        "检查代理后面的服务器，以及代理中配置的上游地址。"
    ),
    "Ask the server's operator for the endpoint's path.": "向服务器的运维人员确认端点路径。",
    (
        "The client must send Accept: application/json, text/event-stream. The server and any "
        "proxy must allow that header."
    ): (
        "客户端必须发送 Accept: application/json, text/event-stream。"
        "服务器和代理必须接受这个请求头。"
    ),
    "Add that Origin to the server's allowed_origins, or do not send the header.": (
        "把该 Origin 加入服务器的 allowed_origins，或者不发送它。"
    ),
    "Add this host name to the server's allowed_hosts, or have the proxy rewrite Host.": (
        "把该主机名加入服务器的 allowed_hosts，或让代理改写 Host。"
    ),
    "Make the proxy pass on the MCP-Protocol-Version and Mcp-* headers.": (
        "放行 MCP-Protocol-Version 和 Mcp-* 请求头。"
    ),
    "Give valid credentials with --token, --oauth or --header.": (
        "用 --token、--oauth 或 --header 提供有效的凭据。"
    ),
    "Ask the operator for access, or a token with more scope.": (
        "向运维人员申请权限，或申请 scope 更大的令牌。"
    ),
    "Upgrade whichever side is older, or leave out --revision.": (
        "升级较旧的一方，或去掉 --revision。"
    ),
    (
        "Return Mcp-Session-Id from initialize, and accept it in later requests. With several "
        "workers, share the sessions or route by that header. Check that no proxy removes it."
    ): (
        "在 initialize 的响应中返回 Mcp-Session-Id，并在后续请求中识别它。"
        "有多个 worker 时，请共享会话或按该请求头路由，并确认代理没有丢弃它。"
    ),
    (
        "Check that the server uses this transport, and flushes its output after each line. If "
        "it is only slow, raise --timeout."
    ): ("确认服务器支持这种传输方式，且每写一行都会 flush。如果只是启动慢，请调大 --timeout。"),
    "The request was valid. Look for the cause in the server's log.": (
        "请求本身没有问题，详情请查看服务器日志。"
    ),
    "Correct the definition. Otherwise hosts ignore the tool, or the whole server.": (
        "请更正定义，否则宿主会丢弃该工具，甚至整个服务器。"
    ),
    "Use at most 64 ASCII letters, digits, _ and -, and start with a letter or _.": (
        "最多使用 64 个 ASCII 字母、数字、_ 和 -，并以字母或 _ 开头。"
    ),
    "Say what it does, what it returns and when to use it.": ("说明它做什么、返回什么、何时使用。"),
    "Describe each parameter, with its format or unit.": ("为每个参数写上描述，并注明格式或单位。"),
    "Split the tool, or remove parameters that the model does not have to choose.": (
        "拆分该工具，或去掉不需要模型选择的参数。"
    ),
    "Flatten the parameters: models misplace deeply nested values.": (
        "把参数展平：嵌套太深时，模型容易把值放错位置。"
    ),
    (
        "Replace each $ref by its schema. Add items to each array. Do not use anyOf, oneOf or "
        "allOf at the root."
    ): ("内联 $ref，为数组声明 items，根节点不要使用组合关键字。"),
    "The listing is sent with every turn. Shorten it, or serve it through Ferrule with "
    "[search] tools = true, so that a model searches for tools.": (
        "每轮对话都会发送这份列表。"
        "请精简它，或通过 Ferrule 提供服务并设置 [search] tools = true，让模型搜索工具。"
    ),
    "Correct the schema. A strict client refuses the tool, or the whole list.": (
        "请更正 schema，否则严格的客户端会拒绝该工具，甚至整个列表。"
    ),
    "Make sure that the tool never returns that, or loosen its output schema.": (
        "确保工具不会返回这样的值，或放宽它的输出 schema。"
    ),
    "See the server's log for the cause, or run ferrule check on its configuration.": (
        "在服务器日志中查找原因，或对它的配置运行 ferrule check。"
    ),
    "Send prints and logs to stderr. Many hosts disconnect at such a line.": (
        "把 print 和日志输出到 stderr。许多宿主遇到这样的行会断开连接。"
    ),
    "Serve Streamable HTTP too.": "同时提供 Streamable HTTP。",
    "If it only starts slowly, raise --timeout. If not, serve legacy revisions too.": (
        "如果只是启动慢，请调大 --timeout；否则请同时支持旧版协议。"
    ),
    "Serve the legacy revisions too. Many hosts support only those.": (
        "同时支持旧版协议：许多宿主还不支持新版本。"
    ),
    "Send that notification after initialize, in curl and scripts too.": (
        "在 initialize 之后发送该通知，使用 curl 和脚本时也一样。"
    ),
    "Send Accept: application/json, text/event-stream.": (
        "发送 Accept: application/json, text/event-stream。"
    ),
    "Add the client's Origin to the allowed origins.": "把客户端的 Origin 加入允许列表。",
    "Refuse unknown Origin and Host headers.": "拒绝未知的 Origin 和 Host 请求头。",
    "If the server holds a port or a lock, stop the inspector and run ferrule doctor.": (
        "如果服务器会独占端口或锁，请先停止调试器，再运行 ferrule doctor。"
    ),
    "Correct the command line, and run it again.": "更正命令行后重新运行。",
    "The terminal of ferrule inspect has the details.": "详情见运行 ferrule inspect 的终端。",
}
