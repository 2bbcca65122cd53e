app_name: doors
plugins: [./plugin]

topics:
  - topic_name: contacts
    key_name: door
    schema: door string, state string

tables:
  - table_name: doors
    action_handlers:
      - name: Debounce
        type: window
        actions:
          - action_name: settled
            partition_by: door
            query: |
              from contacts#window.sample:steady(state, 2 sec)
              select door, state
              insert into changes
