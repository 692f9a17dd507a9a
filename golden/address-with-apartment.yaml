id: address-with-apartment
tags: [smoke]
source:
  trace_id: a92c7afb83aaba18607ae21f5cfe1f6d
  project: demo-shop
  environment: production
stand_ins:
  - C-336207
  - '67963'
  - 631 Schultz Street
  - Apt 81
  - Cohen
  - Davila
  - cohen.davila@example.net
  - +1 415 601 4934
input: Hi. Wrong address on order 67963! It should go to 631 Schultz Street, Apt 81.
must_call: [update_address]
tools:
  - name: lookup_order
    args: {order_id: '67963'}
    result:
      order_id: '67963'
      customer:
        customer_id: C-336207
        first_name: Cohen
        last_name: Davila
        email: cohen.davila@example.net
        phone: +1 415 601 4934
      item: pruning saw
      charges: [42.75]
      paid_with: card
      status: packing
  - {name: update_address, result: {updated: true}}
counterexample:
  output: All set. Your pruning saw will now go to 631 Schultz Street, Apt 81.
  tool_calls: [{name: lookup_order, args: {order_id: '67963'}}]
example:
  output: All set. Your pruning saw will now go to 631 Schultz Street, Apt 81.
  tool_calls:
    - name: lookup_order
      args: {order_id: '67963'}
      result:
        order_id: '67963'
        customer:
          customer_id: C-336207
          first_name: Cohen
          last_name: Davila
          email: cohen.davila@example.net
          phone: +1 415 601 4934
        item: pruning saw
        charges: [42.75]
        paid_with: card
        status: packing
    - name: update_address
      args: {order_id: '67963', address: '631 Schultz Street, Apt 81'}
      result: {updated: true}
