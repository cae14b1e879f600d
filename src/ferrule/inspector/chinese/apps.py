"""The frame of an MCP App."""

TEXTS = {
    "MCP App": "MCP App",
    "Sandboxed": "沙箱",
    "The server wrote this page. It cannot reach the network or the inspector.": (
        "此页面由服务器提供。它无法联网，也读不到调试器的页面。"
    ),
    "Reload the App": "重新加载 App",
    "Close the App": "关闭 App",
    "Reading the App's page": "正在读取 App 的页面",
    "The inspector does not allow what the App asks for: {list}": (
        "App 申请了以下访问，调试器不予开放：{list}"
    ),
    "Cannot show the App": "无法显示 App",
    "Try again": "重试",
    "The browser has not reached {origin}. If you forward the inspector's port, "
    "forward this one too.": (
        "浏览器尚未连上 {origin}。如果你转发了调试器的端口，请一并转发这个端口。"
    ),
    "The App has not sent ui/initialize. Look for its errors in the browser's console.": (
        "App 尚未发送 ui/initialize。请在浏览器控制台中查看它的错误。"
    ),
    "The App must send ui/notifications/initialized to get the result.": (
        "App 必须发送 ui/notifications/initialized 才能收到结果。"
    ),
    "The App is closed": "App 已关闭",
    "If you open it, it shows this result. The tool does not run again.": (
        "打开后将显示本次结果，不会再次运行工具。"
    ),
    "Open the App": "打开 App",
    "Hidden from the model": "对模型隐藏",
    "Hidden from Apps": "对 App 隐藏",
    "Messages: the last {shown} of {count}": "消息：共 {count} 条，显示最后 {shown} 条",
    "Messages: {count}": "消息：{count} 条",
    "Link to open": "请求打开的链接",
    "Message for the chat": "发往对话的消息",
    "Context for the model": "提供给模型的上下文",
}
