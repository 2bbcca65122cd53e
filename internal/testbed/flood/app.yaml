app_name: flood
plugins: [.]

topics:
  - topic_name: counts
  - topic_name: chores
  - topic_name: loops
  - topic_name: doubles
  - topic_name: spreads
  - topic_name: entries

tables:
  - table_name: t
    action_handlers:
      - type: go
        actions:
          - {action_name: count, subscriptions: [{subscription_name: counts, topic_name: counts}]}
          - {action_name: dawdle, subscriptions: [{subscription_name: chores, topic_name: chores}]}
          - {action_name: loop, subscriptions: [{subscription_name: loops, topic_name: loops}]}
          - {action_name: double, subscriptions: [{subscription_name: doubles, topic_name: doubles}]}
          - {action_name: spread, subscriptions: [{subscription_name: spreads, topic_name: spreads}]}
          - {action_name: enter, subscriptions: [{subscription_name: entries, topic_name: entries}]}
