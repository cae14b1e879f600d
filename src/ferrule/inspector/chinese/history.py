"""The History tab, comparisons and saved calls."""

TEXTS = {
    "Runs": "运行记录",
    "Clear": "清空",
    "Each call that you make appears here, until the inspector stops.": (
        "每次调用都会记录在这里，退出后不保留。"
    ),
    "No calls yet": "还没有调用",
    "Call a tool. Then you can run it again, compare results and save it.": (
        "先调用一个工具，之后可以在这里重新运行、对比结果或保存调用。"
    ),
    "Go to Explore": "前往“浏览”页",
    "Select a run or a saved call": "请选择一条运行记录或已保存的调用",
    "You can run it again, edit it, or see what has changed.": "可以重新运行、编辑，或查看变化。",
    "Run again": "重新运行",
    "Edit": "编辑",
    "Close": "关闭",
    "Repeat these calls?": "要再次执行这些调用吗？",
    "The server does not list these as read-only. They may change data again.": (
        "服务器未将它们标为只读，再次执行可能会改动数据。"
    ),
    "Compare": "对比",
    "There is no other result yet. Run the call again.": "还没有其他结果，请先重新运行。",
    "That run is no longer kept.": "该运行记录已被清除。",
    "Run #{old} and run #{new}": "对比运行 #{old} 与 #{new}",
    "Close the comparison": "关闭对比",
    "Comparing": "正在对比",
    "Cannot compare these runs": "无法对比这两次运行",
    "A value is nested too deeply. Download both results, and compare the files.": (
        "数据嵌套过深。请下载两份结果后对比文件。"
    ),
    "Request": "请求",
    "Result": "结果",
    "The requests are the same.": "请求相同。",
    "The results are the same.": "结果相同。",
    "Only the first {count} differences are shown.": "仅显示前 {count} 处差异。",
    "The whole reply": "整个响应",
    "absent": "不存在",
    "Save": "保存",
    "Save run #{number}": "保存运行 #{number}",
    "The request and its result go into this file, as a test:": "请求及结果将作为测试写入此文件：",
    "Name of the call": "调用名称",
    "Passwords and tokens are left out. Read the file before you commit it.": (
        "密码和令牌不会写入。提交前请检查文件内容。"
    ),
    "Give the call a name.": "请填写名称。",
    "A saved call has this name. Save again to replace it.": "已有同名调用，再次保存将覆盖它。",
    "Saved without secrets. To replay it later, set {names}": (
        "已保存，不含敏感信息。以后重放前请设置环境变量 {names}"
    ),
    "Saved. It is in the History tab.": "已保存，可在“历史”页查看。",
    "Saved calls": "已保存的调用",
    "Run all": "全部运行",
    "Stop": "停止",
    "{same} of {count} passed": "{same}/{count} 一致",
    "Copy the command": "复制命令",
    "Cannot read the saved calls": "无法读取已保存的调用",
    "Press Save on a result, to keep the call and to use it as a test.": (
        "在结果上点击“保存”，即可保留该调用并用作测试。"
    ),
    "This file names another target, and ferrule replay will use that one.": (
        "此文件记录的是另一个目标，ferrule replay 会连接那个目标。"
    ),
    "Only the first {count} are listed.": "仅列出前 {count} 个。",
    "Not run yet": "尚未运行",
    "Queued": "排队中",
    "Same as saved": "与保存的一致",
    "Differs": "有差异",
    "Differences": "差异",
    "Saved result": "保存的结果",
    "New result": "新结果",
    "Accept the new result": "接受新结果",
    "Ignore": "忽略",
    "This field varies. Do not compare it again.": "此字段每次都会变化，以后不再对比。",
    "Ignored fields": "忽略的字段",
    "Compare {rule} again": "恢复对比 {rule}",
    "Its secrets come from the environment: {names}": "敏感信息取自环境变量：{names}",
    "Remove": "删除",
    "Remove this saved call?": "要删除这个已保存的调用吗？",
    "It is deleted from the file.": "它将从文件中删除。",
}
