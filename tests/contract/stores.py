"""Each target store, as the contract suite sees it from outside. A new store is one more entry in STORES.

The rows are people, with an integer `id`, a `name` and an `age`.
"""


class Sql:
    def __init__(self, database):
        self.database = database
        self.target = {"conn": database.conn, "table": "people", "select": "id AS id, name, age"}

    def people(self):
        """{id: (name, age)}."""
        return {row[0]: row[1:] for row in self.database.rows("SELECT id, name, age FROM people")}

    def put(self, key, name, age):
        self.remove(key)
        self.database.run(f"INSERT INTO people (id, name, age) VALUES ({key}, '{name}', {age})")

    def remove(self, key):
        self.database.run(f"DELETE FROM people WHERE id = {key}")

    def annotate(self, key, note):
        """Sets a field that no job names."""
        self.database.run("ALTER TABLE people ADD COLUMN note TEXT")
        self.database.run(f"UPDATE people SET note = '{note}' WHERE id = {key}")

    def note(self, key):
        return self.database.rows(f"SELECT note FROM people WHERE id = {key}")[0][0]


class Mongo:
    def __init__(self, database):
        self.collection = database.db.people
        self.target = {"conn": database.conn, "collection": "people", "select": "id AS id, name, age"}

    def people(self):
        return {found["_id"]: (found["name"], found["age"]) for found in self.collection.find()}

    def put(self, key, name, age):
        self.collection.replace_one({"_id": key}, {"name": name, "age": age}, upsert=True)

    def remove(self, key):
        self.collection.delete_one({"_id": key})

    def annotate(self, key, note):
        self.collection.update_one({"_id": key}, {"$set": {"note": note}})

    def note(self, key):
        return self.collection.find_one(key)["note"]


class Nebula:
    def __init__(self, graph):
        self.graph = graph
        self.target = {"conn": graph.conn, "tag": "people", "select": "id AS _vid, name, age"}

    def people(self):
        ids = ", ".join(map(str, range(200)))
        found = self.graph.rows(f"FETCH PROP ON people {ids} YIELD id(vertex), people.name, people.age")
        return {row[0]: row[1:] for row in found}

    def put(self, key, name, age):
        self.graph.run(f'INSERT VERTEX people(name, age) VALUES {key}:("{name}", {age})')

    def remove(self, key):
        self.graph.run(f"DELETE TAG people FROM {key}")

    def annotate(self, key, note):
        name, age = self.people()[key]
        self.graph.run("ALTER TAG people ADD (note string)")
        self.note(key)  # Waits for the new property.
        self.graph.run(f'INSERT VERTEX people(name, age, note) VALUES {key}:("{name}", {age}, "{note}")')

    def note(self, key):
        return self.graph.rows(f"FETCH PROP ON people {key} YIELD people.note")[0][0]


STORES = {"mysql": Sql, "sqlite": Sql, "mongo": Mongo, "graph": Nebula}
"""By the name of the fixture that gives an empty database."""
