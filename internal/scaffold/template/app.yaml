app_name: NAME
plugins: [./plugin]

topics:
  # A durable log of events, such as {"user":"ann","page":"/home"}.
  - topic_name: visits
    key_name: user

tables:
  # One grain for each user.
  - table_name: users
    action_handlers:
      - name: Visits
        type: go
        actions:
          - action_name: countVisit
            subscriptions:
              - subscription_name: counting
                topic_name: visits
                topic_key: user
          - action_name: visitsTo
