"""A stand-in for NebulaGraph 3.8, of which no package registry has a server.

`front` speaks the real wire protocol and injects faults. Behind it is either a real server or `graph`,
which keeps its data in memory, parses only the nGQL that Haulage and these tests send, and refuses the rest.
"""
