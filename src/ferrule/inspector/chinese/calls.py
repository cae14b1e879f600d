"""Forms, runs and the server's questions."""

TEXTS = {
    "Arguments": "参数",
    "Variables": "变量",
    "Run": "运行",
    "Get prompt": "获取提示词",
    "Read": "读取",
    "Subscribe": "订阅",
    "Unsubscribe": "取消订阅",
    "Updates: {count}": "{count} 次更新",
    "The last came at {time}. Read it to see the change.": (
        "最近一次更新于 {time}，重新读取即可查看变化。"
    ),
    "Subscribed. No update has come yet.": "已订阅，尚未收到更新。",
    "First correct the error below the form.": "请先修正表单下方提示的错误。",
    "These values cannot fill in the template. Give an object of strings.": (
        "这些值无法填入模板。请提供值均为字符串的对象。"
    ),
    "Run #{number}": "运行 #{number}",
    "Waiting for your answer": "等待你的回答",
    "Waiting for the server": "等待服务器响应",
    "Cancel the task": "取消任务",
    "Cancel": "取消",
    "Running": "运行中",
    "OK": "成功",
    "Tool error": "工具报错",
    "Failed": "失败",
    "Cancelled": "已取消",
    "No result yet": "还没有结果",
    "Press Ctrl+Enter to send the request.": "按 Ctrl+Enter 发送请求。",
    "Task": "任务",
    "Copy the task's id": "复制任务 ID",
    "Logs: the last {shown} of {count}": "日志：共 {count} 条，显示最后 {shown} 条",
    "Logs: {count}": "日志：{count} 条",
    "Form": "表单",
    "Clear the form": "清空表单",
    "The whole value as JSON": "完整的 JSON 值",
    "There is nothing to fill in.": "无需填写。",
    "This does not fit the schema. You can still send it.": "不符合 schema，但仍可发送。",
    "A field holds at most about 1 MB. The last edit was undone.": (
        "每个字段最多约 1 MB，刚才的修改已撤销。"
    ),
    "A number has too many digits. Write {nearest}, or send it as a string.": (
        "数字的位数过多。请改为 {nearest}，或以字符串发送。"
    ),
    "Show what is inside": "展开内容",
    "As a task": "作为任务运行",
    "Also in progress:": "仍在运行：",
    "not sent": "不发送",
    "Not sent": "不发送",
    "Not sent. Click to fill in.": "不发送。点击填写。",
    '"" (empty string)': '""（空字符串）',
    "How to send {name}": "{name} 的发送方式",
    "Remove {name}": "删除 {name}",
    "Key of {name}": "{name} 的键",
    "Fill in {name}": "填写 {name}",
    "key": "键",
    "Required": "必填",
    "Suggestions": "补全建议",
    "Keep typing to see the others.": "继续输入可查看更多。",
    "Add item": "添加一项",
    "Add item to {name}": "向 {name} 添加一项",
    "Add key": "添加键",
    "Add key to {name}": "向 {name} 添加键",
    "Type a number, such as 42 or 0.5. To send another type, choose JSON.": (
        "请输入数字，如 42 或 0.5。如需发送其他类型，请选择 JSON。"
    ),
    "The key {key} appears twice. Rename or remove one.": "键 {key} 重复，请重命名或删除其中一个。",
    "This is not valid JSON: {cause}": "不是有效的 JSON：{cause}",
    "Questions": "服务器的提问",
    "The server asks for input": "服务器请求输入",
    "The server asks you to open a page": "服务器请你打开一个页面",
    "The server asks for a model's reply": "服务器请求模型回复",
    "Your answer": "你的回答",
    "An answer must be a JSON object.": "回答必须是 JSON 对象。",
    "Accept": "接受",
    "Decline": "拒绝",
    "Tell the server that you refuse": "告知服务器你已拒绝",
    "Close the question without a choice": "不作选择，直接关闭",
    "This opens {host} in a new tab.": "将在新标签页中打开 {host}。",
    "This name has characters that can imitate another site.": (
        "该域名含有可能仿冒其他网站的字符。"
    ),
    "This is not a plain http or https URL, so it cannot be opened.": (
        "这不是普通的 http 或 https URL，无法打开。"
    ),
    "Open and accept": "打开并接受",
    "The whole request": "完整请求",
    "Your reply": "你的回复",
    "Type the reply that a model would give.": "请代替模型输入回复。",
    "Send reply": "发送回复",
    "Open the page": "打开页面",
    "When you are done there, run the call again.": "在该页面完成操作后，请重新运行。",
    "Roots": "根目录",
    "The server asks for your roots": "服务器请求根目录",
    "Roots tell the server which folders it should work in.": "根目录指明服务器应在哪里工作。",
    "One folder on each line, as a path or a file:// URI.": "每行一个路径或 file:// URI。",
    "{line} is left out. A root is a path or a file:// URI.": (
        "已忽略 {line}。根目录必须是路径或 file:// URI。"
    ),
    "Some servers ask for roots only once. Reconnect to make them ask again.": (
        "有些服务器只请求一次根目录，重新连接后才会再次请求。"
    ),
    "Send roots": "发送根目录",
    "Send none": "不提供",
}
