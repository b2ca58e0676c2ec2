# For signed HTTP, turn Socket Mode off, and give https://HOST/api/slack as the command's `url`
# and as the `request_url` of both events and interactivity.
display_information:
  name: Coroner
  description: What broke, which commit did it, and how we know.
features:
  bot_user:
    display_name: coroner
    always_online: true
  slash_commands:
    - command: /coroner
      description: Investigate an incident
      usage_hint: investigate checkout is slow since 14:30
      should_escape: true
oauth_config:
  scopes:
    bot:
      - commands
      - chat:write
      - app_mentions:read
      - files:write # charts and postmortems
      - files:read # attached logs
      - users:read # a person's time zone
      - usergroups:read # groups among the responders
      - channels:history # to see whether a post got through before sending it again
      - groups:history
settings:
  event_subscriptions:
    bot_events: [app_mention]
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
  org_deploy_enabled: false
