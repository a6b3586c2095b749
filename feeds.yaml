# An example with three agencies whose feeds need no key. docs/configuration.md has every setting.
# It names nobody to write to, so running it mails no one. The addresses are from the Mobility Database (CC0).

# data_dir: data                  # the SQLite file, downloaded schedules and outbox/

# web:
#   listen: 127.0.0.1:8080
#   public_url: https://feeds.example.org   # where links in mail point
#   password: ${FEEDWATCH_PASSWORD}

# mail:
#   smtp: ${SMTP_URL}             # without it, reports are .eml files in data/outbox
#   from: Feed Robot <robot@example.org>

# ops:
#   emails: [oncall@example.org]

defaults:
  interval: 60s                   # between calm polls
  escalated_interval: 15s         # between polls when there is trouble
  sample: 20                      # trips audited in a calm poll

agencies:
  - id: mbta
    name: MBTA
    users: 100000                 # placeholder: put in how many of your users ride here
    schedule: https://cdn.mbta.com/MBTA_GTFS.zip
    trip_updates: https://cdn.mbta.com/realtime/TripUpdates.pb
    vehicle_positions: https://cdn.mbta.com/realtime/VehiclePositions.pb
    alerts: https://cdn.mbta.com/realtime/Alerts.pb

  - id: bart
    name: BART
    users: 50000                  # placeholder
    schedule: http://www.bart.gov/dev/schedules/google_transit.zip
    trip_updates: http://api.bart.gov/gtfsrt/tripupdate.aspx
    alerts: http://api.bart.gov/gtfsrt/alerts.aspx

  - id: kingston
    name: Kingston Transit
    users: 5000                   # placeholder
    schedule: https://api.cityofkingston.ca/gtfs/gtfs.zip
    trip_updates: https://api.cityofkingston.ca/gtfs-realtime/tripupdates.pb
    vehicle_positions: https://api.cityofkingston.ca/gtfs-realtime/vehicleupdates.pb
    alerts: https://api.cityofkingston.ca/gtfs-realtime/alerts.pb
