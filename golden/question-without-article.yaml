id: question-without-article
tags: [smoke]
source:
  trace_id: 76c7b7040df1797a11fafb682d006c93
  project: demo-shop
  environment: production
stand_ins: [felicia.patel@example.net]
input: Hi. Do you have a student discount? You can reach me at felicia.patel@example.net.
must_include: [colleague]
tools: [{name: search_help, args: {topic: other}, result: {article: null}}]
counterexample: {tool_calls: [{name: search_help, args: {topic: other}}]}
example:
  output: I have no answer for that here, so I have asked a colleague to write to you.
  tool_calls: [{name: search_help, args: {topic: other}, result: {article: null}}]
