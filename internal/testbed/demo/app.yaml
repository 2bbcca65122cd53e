app_name: demo
plugins: [./plugin]

topics:
  - topic_name: adds
    key_name: name
  - topic_name: jobs
    key_name: name
  - topic_name: notes
  - topic_name: sales
    key_name: id
    key_type: long
    schema: id long, amount double

tables:
  - table_name: counters
    action_handlers:
      - name: Counters
        type: go
        actions:
          - action_name: add
            subscriptions:
              - {subscription_name: adding, topic_name: adds, topic_key: name}
          - action_name: work
            subscriptions:
              - {subscription_name: working, topic_name: jobs, topic_key: name}
          - action_name: echo
          - action_name: headers
          - action_name: remember
          - action_name: hold
          - action_name: release
          - action_name: hidden
            method_name: echo
            internal: true
  - table_name: plain
  - table_name: numbers
    key_type: long
  - table_name: blobs
    key_type: bytes
