id: address-with-apartment
tags: [smoke]
source:
  trace_id: a92c7afb83aaba18607ae21f5cfe1f6d
  project: demo-shop
  environment: production
stand_ins:
  - C-518043
  - '97357'
  - 875 Estrada Street
  - Apt 63
  - Gonzales
  - Bentley
  - gonzales.bentley@example.net
  - +1 415 762 4811
input: Hi. Wrong address on order 97357! It should go to 875 Estrada Street, Apt 63.
must_call: [update_address]
tools:
  - name: lookup_order
    args: {order_id: '97357'}
    result:
      order_id: '97357'
      customer:
        customer_id: C-518043
        first_name: Gonzales
        last_name: Bentley
        email: gonzales.bentley@example.net
        phone: +1 415 762 4811
      item: pruning saw
      charges: [42.75]
      paid_with: card
      status: packing
  - {name: update_address, result: {updated: true}}
counterexample:
  output: All set. Your pruning saw will now go to 875 Estrada Street, Apt 63.
  tool_calls: [{name: lookup_order, args: {order_id: '97357'}}]
example:
  output: All set. Your pruning saw will now go to 875 Estrada Street, Apt 63.
  tool_calls:
    - name: lookup_order
      args: {order_id: '97357'}
      result:
        order_id: '97357'
        customer:
          customer_id: C-518043
          first_name: Gonzales
          last_name: Bentley
          email: gonzales.bentley@example.net
          phone: +1 415 762 4811
        item: pruning saw
        charges: [42.75]
        paid_with: card
        status: packing
    - name: update_address
      args: {order_id: '97357', address: '875 Estrada Street, Apt 63'}
      result: {updated: true}
