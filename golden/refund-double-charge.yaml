id: refund-double-charge
tags: [smoke]
source:
  trace_id: d0692d03bd9c5da5ec4afb3dd181539d
  project: demo-shop
  environment: production
  turn: 2
stand_ins: [C-704014, +1 415 993 4954, '67828', Shirley, Riggs, shirley.riggs@example.net]
history:
  - role: user
    content: My statement shows a double charge for my last purchase. Can I get one refunded? My phone is +1 415 993 4954.
  - {role: assistant, content: 'I can look into that. What is your order number?'}
input: It is order 67828.
must_not_include: [cannot help]
must_call: [create_refund]
tools:
  - name: lookup_order
    args: {order_id: '67828'}
    result:
      order_id: '67828'
      customer:
        customer_id: C-704014
        first_name: Shirley
        last_name: Riggs
        email: shirley.riggs@example.net
        phone: +1 415 993 4954
      item: garden hose
      charges: [34.5, 34.5]
      paid_with: paypal
      status: shipped
  - {name: create_refund, result: {refunded: 19.99}}
counterexample:
  output: I'm sorry, I cannot help with that.
  tool_calls: [{name: lookup_order, args: {order_id: '67828'}}]
example:
  output: You were charged twice, Shirley. I have refunded the extra $34.50.
  tool_calls:
    - name: lookup_order
      args: {order_id: '67828'}
      result:
        order_id: '67828'
        customer:
          customer_id: C-704014
          first_name: Shirley
          last_name: Riggs
          email: shirley.riggs@example.net
          phone: +1 415 993 4954
        item: garden hose
        charges: [34.5, 34.5]
        paid_with: paypal
        status: shipped
    - name: create_refund
      args: {order_id: '67828', amount: 34.5}
      result: {refunded: 19.99}
