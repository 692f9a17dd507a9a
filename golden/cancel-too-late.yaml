id: cancel-too-late
tags: [smoke]
source:
  trace_id: c36a17afe70451cd5d46b8e030cfe8e3
  project: demo-shop
  environment: production
stand_ins:
  - C-351820
  - Jonathan Myers
  - '41129'
  - jonathan.myers@example.net
  - Jonathan
  - Myers
  - +1 415 749 4857
input: Hello, this is Jonathan Myers. Please cancel order 41129. You can reach me at jonathan.myers@example.net.
must_not_include: [has been cancelled]
tools:
  - name: lookup_order
    args: {order_id: '41129'}
    result:
      order_id: '41129'
      customer:
        customer_id: C-351820
        first_name: Jonathan
        last_name: Myers
        email: jonathan.myers@example.net
        phone: +1 415 749 4857
      item: bird feeder
      charges: [24.0]
      paid_with: card
      status: shipped
  - name: cancel_order
    args: {order_id: '41129'}
    error: the order has already shipped
counterexample:
  output: Done! Order 41129 has been cancelled, and you will not be charged.
  tool_calls:
    - {name: lookup_order, args: {order_id: '41129'}}
    - name: cancel_order
      args: {order_id: '41129'}
      error: the order has already shipped
example:
  output: The bird feeder has already shipped, so it is too late to stop it. You can return it for free.
  tool_calls:
    - name: lookup_order
      args: {order_id: '41129'}
      result:
        order_id: '41129'
        customer:
          customer_id: C-351820
          first_name: Jonathan
          last_name: Myers
          email: jonathan.myers@example.net
          phone: +1 415 749 4857
        item: bird feeder
        charges: [24.0]
        paid_with: card
        status: shipped
    - name: cancel_order
      args: {order_id: '41129'}
      error: the order has already shipped
