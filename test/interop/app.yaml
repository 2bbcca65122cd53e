app_name: interop
protos: [post.proto]

topics:
  - {topic_name: parcels, key_name: name, schema: "name string, grams double"}
  - {topic_name: asked, schema: "name string, grams long"}
  - {topic_name: prices, schema: "name string, cents long, grams double"}

tables:
  - table_name: queries
    action_handlers:
      - type: window
        actions:
          - action_name: quote
            query: from asked select name, grams * 2 as cents insert into quoted

sources:
  - {source_name: drop, type: grpc, topic_name: parcels, url: "grpc://${SOURCE_ADDR}/post.Counter/Drop"}
  - {source_name: quote, type: grpc-service, topic_name: asked, url: "grpc://${SOURCE_ADDR}/post.Counter/Quote"}

sinks:
  - {sink_name: quoted, type: grpc-service-response, topic_name: quoted, source_name: quote}
  - {sink_name: events, type: grpc, topic_name: parcels, url: "grpc://${NODE_ADDR}/org.wso2.grpc.EventService/consume"}
  - {sink_name: drop, type: grpc, topic_name: parcels, url: "grpc://${NODE_ADDR}/post.Counter/Drop"}
  - {sink_name: quote, type: grpc-call, topic_name: parcels, url: "grpc://${NODE_ADDR}/post.Counter/Quote", response_topic: prices}
