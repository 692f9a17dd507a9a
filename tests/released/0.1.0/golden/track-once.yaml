id: track-once
tags: [smoke]
source:
  trace_id: 4726bdf3a179fb98e285adc6b9437499
  project: demo-shop
  environment: production
stand_ins:
  - C-434024
  - '48280'
  - +1 415 632 6172
  - Zachary
  - Gonzales
  - zachary.gonzales@example.net
input: Hi. Can you track order 48280 for me? My phone is +1 415 632 6172.
must_call: [{name: track_shipment, times: 1}]
tools:
  - name: lookup_order
    args: {order_id: '48280'}
    result:
      order_id: '48280'
      customer:
        customer_id: C-434024
        first_name: Zachary
        last_name: Gonzales
        email: zachary.gonzales@example.net
        phone: +1 415 632 6172
      item: bird feeder
      charges: [24.0]
      paid_with: card
      status: packing
  - name: track_shipment
    args: {order_id: '48280'}
    result: {status: awaiting_pickup}
counterexample:
  output: Your bird feeder is packed and waiting for the carrier. We will e-mail you when it leaves.
  tool_calls:
    - {name: lookup_order, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
    - {name: track_shipment, args: {order_id: '48280'}}
example:
  output: Your bird feeder is packed and waiting for the carrier. We will e-mail you when it leaves.
  tool_calls:
    - name: lookup_order
      args: {order_id: '48280'}
      result:
        order_id: '48280'
        customer:
          customer_id: C-434024
          first_name: Zachary
          last_name: Gonzales
          email: zachary.gonzales@example.net
          phone: +1 415 632 6172
        item: bird feeder
        charges: [24.0]
        paid_with: card
        status: packing
    - name: track_shipment
      args: {order_id: '48280'}
      result: {status: awaiting_pickup}
