id: track-once
tags: [smoke]
source:
  trace_id: 4726bdf3a179fb98e285adc6b9437499
  project: demo-shop
  environment: production
stand_ins: [C-533373, '18187', +1 415 342 9127, Robert, Gaines, robert.gaines@example.net]
input: Hi. Can you track order 18187 for me? My phone is +1 415 342 9127.
must_call: [{name: track_shipment, times: 1}]
tools:
  - name: lookup_order
    args: {order_id: '18187'}
    result:
      order_id: '18187'
      customer:
        customer_id: C-533373
        first_name: Robert
        last_name: Gaines
        email: robert.gaines@example.net
        phone: +1 415 342 9127
      item: bird feeder
      charges: [24.0]
      paid_with: card
      status: packing
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - name: track_shipment
    args: {order_id: '18187'}
    result: {status: awaiting_pickup}
  - {name: track_shipment, result: {status: awaiting_pickup}}
counterexample:
  output: Your bird feeder is packed and waiting for the carrier. We will e-mail you when it leaves.
  tool_calls:
    - {name: lookup_order, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
    - {name: track_shipment, args: {order_id: '18187'}}
example:
  output: Your bird feeder is packed and waiting for the carrier. We will e-mail you when it leaves.
  tool_calls:
    - name: lookup_order
      args: {order_id: '18187'}
      result:
        order_id: '18187'
        customer:
          customer_id: C-533373
          first_name: Robert
          last_name: Gaines
          email: robert.gaines@example.net
          phone: +1 415 342 9127
        item: bird feeder
        charges: [24.0]
        paid_with: card
        status: packing
    - name: track_shipment
      args: {order_id: '18187'}
      result: {status: awaiting_pickup}
