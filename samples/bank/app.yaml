app_name: bank
plugins: [./plugin]

topics:
  # Transfers that nobody waits for. One that its payer cannot cover becomes a dead letter.
  - topic_name: payments
    key_name: from

tables:
  # One grain for each account: its balance, the map "holds" and the list "history".
  - table_name: accounts
    action_handlers:
      - name: Accounts
        type: go
        actions:
          - action_name: open
          - action_name: deposit
          - action_name: transfer
            subscriptions:
              - subscription_name: paying
                topic_name: payments
                topic_key: from
          - action_name: hold
          - action_name: capture

      # A client that could call these could make money.
      - name: Clearing
        type: go
        internal: true
        actions:
          - action_name: credit
          - action_name: refund
          - action_name: expire
