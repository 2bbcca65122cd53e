app_name: bench
plugins: [./plugin]

topics:
  - topic_name: events   # W2
    key_name: k
  - topic_name: log      # W4
  - topic_name: errands  # W6
  - topic_name: alarms
  - topic_name: echoes

tables:
  - table_name: counters
    action_handlers:
      - type: go
        actions:
          - action_name: count
            subscriptions: [{subscription_name: all, topic_name: events}]
          - action_name: add
          - action_name: echo
            subscriptions: [{subscription_name: echoed, topic_name: echoes}]
  - table_name: sleepers
    action_handlers:
      - type: go
        actions:
          - action_name: sleep
            subscriptions: [{subscription_name: all, topic_name: errands}]
  - table_name: alarms
    action_handlers:
      - type: go
        actions:
          - action_name: arm
            subscriptions: [{subscription_name: all, topic_name: alarms}]
          - action_name: count
