app_name: timers
plugins: [./plugin]

topics:
  - topic_name: rings
    key_name: clock

tables:
  - table_name: clocks
    action_handlers:
      - type: go
        actions:
          - action_name: set
          - action_name: ring
  - table_name: tallies
    action_handlers:
      - type: go
        actions:
          - action_name: tally
            subscriptions:
              - {subscription_name: rung, topic_name: rings, topic_key: tally}
