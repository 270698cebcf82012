openapi: 3.1.0
info:
  title: Winnow
  version: "1"
  description: >-
    The JSON API of a Winnow service. A body is UTF-8 JSON of up to 8 MiB. An unknown field is an
    error, and null is the same as no field. The limits on the length of a text count its bytes.
    The token is asked for only by a server that was given one.
security:
  - token: []

paths:
  /v1/feed:
    post:
      operationId: getFeed
      summary: Get a user's next page
      description: A feed that marks items as sent does so before it answers, so only a retry with the same request_id gets the same page, for 10 minutes.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FeedRequest"}}}
      responses:
        "200":
          description: The page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/events:
    post:
      operationId: writeEvents
      summary: Record events
      description: An event counts once however often it arrives.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EventsRequest"}}}
      responses:
        "200":
          description: What became of the events.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventsResponse"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/items:
    post:
      operationId: putItems
      summary: Add or update items
      description: Attributes are merged by name, and an empty string removes one.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ItemsRequest"}}}
      responses:
        "200":
          description: The items are stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/items/delete:
    post:
      operationId: deleteItems
      summary: Delete items
      description: They leave every feed, and lose their attributes. An id that is unknown, or already deleted, is fine.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/DeleteItemsRequest"}}}
      responses:
        "200":
          description: The items are deleted.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/users:
    post:
      operationId: putUsers
      summary: Add or update users
      description: Attributes are merged by name, and an empty string removes one.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/UsersRequest"}}}
      responses:
        "200":
          description: The users are stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/users/delete:
    post:
      operationId: deleteUsers
      summary: Delete users
      description: Deleting a user who is not there succeeds. An error names what was not reached, and the call is to be repeated.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/DeleteUsersRequest"}}}
      responses:
        "200":
          description: The users are deleted, or Kafka has the request.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/users/merge:
    post:
      operationId: mergeUsers
      summary: Merge one user into another
      description: The two ids must differ. Where both users have an attribute, that of into stands.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MergeUsersRequest"}}}
      responses:
        "200":
          description: The users are merged, or Kafka has the request.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/sets:
    post:
      operationId: editSet
      summary: Add members to a set, and remove others
      description: A call takes up to 10,000 members, none of them in both lists, and a set holds up to 100,000.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SetRequest"}}}
      responses:
        "200":
          description: The edit is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/features:
    post:
      operationId: readFeatures
      summary: Read features
      description: A call may ask for up to 500,000 values, which is ids times features.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FeaturesRequest"}}}
      responses:
        "200":
          description: A column for each feature.
          content: {application/json: {schema: {$ref: "#/components/schemas/FeaturesResponse"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/lists:
    post:
      operationId: putList
      summary: Replace a retrieval list
      description: The names of the built-in lists, such as newest, are refused.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ListRequest"}}}
      responses:
        "200":
          description: The list is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /v1/families:
    post:
      operationId: putFamily
      summary: Write rows of a feature family
      description: The newest time wins. One bad row refuses the call, and nothing is written.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FamilyRequest"}}}
      responses:
        "200":
          description: The rows are stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Empty"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /healthz:
    get:
      operationId: checkHealth
      summary: Ask whether the process is up
      security: []
      responses:
        "200":
          description: It is.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}
  /readyz:
    get:
      operationId: checkReadiness
      summary: Ask whether the server is ready for traffic
      security: []
      responses:
        "200":
          description: It is.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        4XX: {$ref: "#/components/responses/Refused"}
        5XX: {$ref: "#/components/responses/Failed"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  responses:
    Refused:
      description: The call was refused. After a 429 it can be sent again as it is.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Failed:
      description: The server could not answer, ran out of time, or was built without what the call needs.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    FeedRequest:
      type: object
      additionalProperties: false
      required: [user]
      properties:
        feed:
          description: The feed's name. It may be left out if the service has one feed.
          type: [string, "null"]
        user: {$ref: "#/components/schemas/ID"}
        limit:
          description: The most items to return. 0 or none means 20.
          type: [integer, "null"]
          minimum: 0
          maximum: 1000
        request_id:
          description: Names the request in the answer, the log and the exposures. With none, the server makes one up.
          type: [string, integer, "null"]
          maxLength: 1024
        seeds:
          description: The items that the page is to be like, for a feed that uses them.
          type: [array, "null"]
          maxItems: 50
          items: {$ref: "#/components/schemas/ID"}
        candidates:
          description: The caller's own items to rank, for a feed that uses them.
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/ID"}
        attributes:
          description: What stages may know about the request, such as a language. A number or a boolean is taken as its text.
          type: [object, "null"]
          maxProperties: 100
          propertyNames: {maxLength: 1024}
          additionalProperties: {type: [string, number, boolean, "null"], maxLength: 1024}
      examples:
        - {feed: home, user: u42, limit: 20, request_id: r-1, seeds: ["318"], candidates: ["1", "2"], attributes: {lang: hi}}
    Page:
      type: object
      required: [request_id, items, exhausted, degraded, experiments]
      properties:
        request_id: {type: string}
        items:
          description: In the order to show them.
          type: array
          items: {$ref: "#/components/schemas/PageItem"}
        exhausted:
          description: The page is short because nothing else is eligible. A page that is short for any other reason is degraded.
          type: boolean
        degraded:
          description: The stages that were skipped or did only part of their job, or short_page if the page is short for another reason.
          type: array
          items: {type: string}
        experiments:
          description: The user's arm in each experiment.
          type: object
          additionalProperties: {type: string}
    PageItem:
      type: object
      required: [id, score, sources]
      properties:
        id: {type: string}
        score:
          description: Null if the item has no score.
          type: [number, "null"]
        sources:
          description: The sources that offered the item.
          type: array
          items: {type: string}
        fields:
          description: The fields that the feed names. It is absent if the feed names none.
          type: object
          additionalProperties: {$ref: "#/components/schemas/Value"}

    EventsRequest:
      type: object
      additionalProperties: false
      properties:
        events:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/Event"}
      examples:
        - events: [{id: e1, user: u42, item: "318", action: rate, value: 4.5, time: "2026-01-02T15:04:05Z"}]
    Event:
      type: object
      additionalProperties: false
      required: [user, item, action]
      properties:
        id:
          description: Tells a repeat from a new event. With none, the event is known by its other fields.
          type: [string, integer, "null"]
          maxLength: 1024
        user: {$ref: "#/components/schemas/ID"}
        item: {$ref: "#/components/schemas/ID"}
        action: {$ref: "#/components/schemas/Name"}
        time: {$ref: "#/components/schemas/Time"}
        value:
          description: A rating, a watch time or the like.
          type: [number, "null"]
          minimum: -1.0e+18
          maximum: 1.0e+18
    EventsResponse:
      type: object
      required: [accepted, duplicates, too_old]
      properties:
        accepted: {type: integer, description: Events that were new.}
        duplicates: {type: integer, description: Events that had arrived before.}
        too_old: {type: integer, description: Those of the accepted that are too old for any window.}

    ItemsRequest:
      type: object
      additionalProperties: false
      properties:
        items:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/Item"}
      examples:
        - items: [{id: "318", published: "1994-09-23T00:00:00Z", attributes: {genre: Drama, year: 1994}}]
    Item:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        published: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        attributes: {$ref: "#/components/schemas/Attributes"}
    DeleteItemsRequest:
      type: object
      additionalProperties: false
      properties:
        ids:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/ID"}
      examples:
        - ids: ["319"]
    SetRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name:
          type: string
          minLength: 1
          description: A kind and the user who owns the set, such as follows/u42, or a kind alone.
        add:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/ID"}
        remove:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/ID"}
      examples:
        - {name: follows/u42, add: [a7], remove: [a1]}
    UsersRequest:
      type: object
      additionalProperties: false
      properties:
        users:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/User"}
      examples:
        - users: [{id: u42, attributes: {lang: hi}}]
    DeleteUsersRequest:
      type: object
      additionalProperties: false
      properties:
        ids:
          type: [array, "null"]
          maxItems: 100
          items: {$ref: "#/components/schemas/ID"}
      examples:
        - ids: [u41]
    MergeUsersRequest:
      type: object
      additionalProperties: false
      required: [from, into]
      properties:
        from: {$ref: "#/components/schemas/ID"}
        into: {$ref: "#/components/schemas/ID"}
      examples:
        - {from: visitor-9, into: u42}
    User:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        attributes: {$ref: "#/components/schemas/Attributes"}
    Attributes:
      description: A number or a boolean is taken as its text, and an array is a list or a vector.
      type: [object, "null"]
      propertyNames: {minLength: 1}
      additionalProperties:
        type: [string, number, boolean, array, "null"]
        items: {type: [string, number, boolean, "null"]}

    FeaturesRequest:
      type: object
      additionalProperties: false
      required: [entity, features]
      properties:
        entity: {$ref: "#/components/schemas/Name"}
        ids:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/ID"}
        features:
          type: array
          minItems: 1
          maxItems: 256
          uniqueItems: true
          items: {$ref: "#/components/schemas/Name"}
      examples:
        - {entity: item, ids: ["318", "7"], features: [events_1d, genre]}
    FeaturesResponse:
      type: object
      required: [columns]
      properties:
        columns:
          description: By feature name, with a row for each id.
          type: object
          additionalProperties:
            type: array
            items: {$ref: "#/components/schemas/Value"}

    ListRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        items:
          type: [array, "null"]
          maxItems: 100000
          items: {$ref: "#/components/schemas/ListItem"}
      examples:
        - {name: picks, items: [{id: "318", score: 2}, {id: "7", score: 1}]}
    ListItem:
      type: object
      additionalProperties: false
      required: [id, score]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        score: {type: number, description: The highest comes first.}

    FamilyRequest:
      type: object
      additionalProperties: false
      required: [family]
      properties:
        family: {$ref: "#/components/schemas/Name"}
        rows:
          type: [array, "null"]
          maxItems: 10000
          items: {$ref: "#/components/schemas/FamilyRow"}
      examples:
        - {family: taste, rows: [{id: u42, values: {spend: 12.5, profile: [0.5, -1]}}]}
    FamilyRow:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        time: {$ref: "#/components/schemas/Time"}
        values:
          description: By feature name, of the type that the family declares. Null makes a feature missing.
          type: [object, "null"]

    ID:
      description: A string, or an integer that is taken as its exact text.
      type: [string, integer]
      minLength: 1
      maxLength: 1024
    Name:
      type: string
      minLength: 1
      maxLength: 1024
    Time:
      description: RFC 3339, or epoch seconds or milliseconds. The server also takes a space for the T, and no zone for UTC.
      anyOf:
        - {type: string, format: date-time}
        - {type: number, minimum: 100000000, exclusiveMaximum: 10000000000}
        - {type: number, minimum: 100000000000, exclusiveMaximum: 10000000000000}
        - {type: "null"}
    Value:
      description: A number, a label, a list of texts or a vector of numbers. It is null if it is missing.
      type: [number, string, array, "null"]
      items: {type: [string, number, "null"]}
    Empty:
      type: object
    Status:
      type: object
      required: [status]
      properties:
        status: {const: ok}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              enum: [invalid_argument, unauthenticated, permission_denied, not_found, resource_exhausted, canceled,
                internal, unimplemented, unavailable, deadline_exceeded]
            message: {type: string}
