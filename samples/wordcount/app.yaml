app_name: wordcount
plugins: [./plugin]

topics:
  - topic_name: line_topic
    key_name: hash
    key_type: string

tables:
  # Splits each line, and sends its words and its totals on.
  - table_name: line_table
    key_type: string
    action_handlers:
      - name: LineEventHandler
        type: go
        actions:
          - action_name: handleLineEvent
            subscriptions:
              - subscription_name: lineUpdates
                topic_name: line_topic
                topic_key: hash

  # One grain for each first letter. Its map "counts" has the words that start with it.
  - table_name: words_table
    key_type: string
    action_handlers:
      - name: WordStatsHandler
        type: go
        actions:
          - action_name: handleWordEvent

  # One grain for each document.
  - table_name: doc_stats_table
    key_type: string
    action_handlers:
      - name: DocStatsHandler
        type: go
        actions:
          - action_name: handleDocStatsEvent
