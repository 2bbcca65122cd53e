# A plant reports what it makes over HTTP. When a product's average for a minute passes 100, an integration
# server is asked about it over gRPC, and its response is logged. `go run ./samples/factory` runs it all.
app_name: factory

topics:
  - topic_name: production
    key_name: symbol
    schema: symbol string, amount double
  - topic_name: responses
    key_name: symbol
    schema: symbol string, avgAmount double, order string   # the integrator sends only the order

tables:
  - table_name: averages
    action_handlers:
      - name: Averages
        type: window
        actions:
          - action_name: perMinute
            partition_by: symbol
            query: |
              from production#window.timeBatch(1 min)
              select symbol, avg(amount) as avgAmount
              having avgAmount > 100
              insert into alerts

sources:
  - source_name: plant
    type: http
    url: http://127.0.0.1:8006/production
    topic_name: production

sinks:
  - sink_name: integrator
    type: grpc-call
    topic_name: alerts
    url: grpc://127.0.0.1:8888/org.wso2.grpc.EventService/process/inSeq
    headers: {Content-Type: json}
    map:
      type: json
      payload: '{"symbol": "{{symbol}}", "avgAmount": {{avgAmount}}}'
    response_topic: responses
  - sink_name: console
    type: log
    topic_name: responses
    prefix: "the integrator answered: "
