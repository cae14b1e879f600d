"""Chinese for results, JSON trees and copied calls."""

TEXTS = {
    "JSON tree. Arrow keys move, and C copies a value.": "JSON 树。方向键移动，按 C 复制值。",
    "Copy value": "复制值",
    "Value copied": "已复制",
    "The browser refused to copy": "浏览器不允许复制",
    "First page": "第一页",
    "Previous page": "上一页",
    "Page": "页码",
    "Next page": "下一页",
    "Last page": "最后一页",
    "Select a row to see all {count} columns.": "选中一行可查看全部 {count} 列。",
    "Download": "下载",
    "Download the whole result": "下载完整结果",
    "Text": "文本",
    "Text and structured content": "文本与结构化内容",
    "Structured content": "结构化内容",
    "Show as": "显示方式",
    "The text is empty.": "文本为空。",
    "Plain text": "纯文本",
    "Image": "图片",
    "Audio": "音频",
    "Table": "表格",
    "Tree": "树形",
    "Formatted": "格式化",
    "Raw": "原始",
    "An estimate for the text. Images and audio are not counted.": "按文本估算，不含图片和音频。",
    "The data is not valid base64. The server must correct it.": (
        "数据不是有效的 base64，需要在服务器端修正。"
    ),
    "The browser cannot read this data. Download it, or check its type.": (
        "浏览器无法解析此数据。请下载查看，或检查其类型。"
    ),
    "The request was cancelled, so it has no result.": "请求已取消，没有结果。",
    "The result has no content.": "结果没有内容。",
    "The tool reported an error": "工具返回了错误",
    "The result has isError. A model reads it, and can try again.": (
        "结果带有 isError。模型会读到它，并可以重试。"
    ),
    "The result does not fit the tool's output schema": "结果不符合工具的输出 schema",
    "Read resource": "读取资源",
    "Cancel": "取消",
    "The server answered with a JSON-RPC error": "服务器返回了 JSON-RPC 错误",
    "Transport error: no valid reply came": "传输错误：未收到有效响应",
    "The inspector could not make the request": "调试器无法发出此请求",
    "The server may have acted on the request. Check before you repeat it.": (
        "服务器可能已执行该请求，重试前请先确认。"
    ),
    "The server did not act on the request. It is safe to repeat it.": (
        "服务器未执行该请求，可以放心重试。"
    ),
    "Copy as": "复制为",
    "This call cannot be written in that form. Copy it as Python.": (
        "此调用无法写成这种形式，请复制为 Python。"
    ),
    "Copied without secrets. Fill in: {names}": "已复制，不含敏感信息。请补全：{names}",
}
