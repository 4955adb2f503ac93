package wire

// UsageQuery picks a period and a part of the queue tree.
type UsageQuery struct {
	Since int64  `query:"since" minimum:"0" maximum:"1000000000000" doc:"Seconds since 1970. The default is a week before until."`
	Until int64  `query:"until" minimum:"0" maximum:"1000000000000" doc:"Seconds since 1970. The default is now."`
	Queue string `query:"queue" doc:"Only this queue and those beneath it."`
}

// SeriesQuery is a UsageQuery for figures over time.
type SeriesQuery struct {
	Since  int64  `query:"since" minimum:"0" maximum:"1000000000000" doc:"Seconds since 1970. The default is an hour before until."`
	Until  int64  `query:"until" minimum:"0" maximum:"1000000000000" doc:"Seconds since 1970. The default is now."`
	Queue  string `query:"queue" doc:"Only this queue and those beneath it."`
	Points int    `query:"points" minimum:"2" maximum:"1000" default:"200" doc:"About the most steps."`
}

// AlertNotice is what the webhook gets when alerts are raised or end.
type AlertNotice struct {
	// Text says it all, for a chat service.
	Text     string  `json:"text"`
	Raised   []Alert `json:"raised"`
	Resolved []Alert `json:"resolved"`
}
