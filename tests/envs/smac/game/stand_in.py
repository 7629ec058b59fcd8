"""Stands in for the StarCraft II executable, so that the real pysc2 and SMAC run without it.

It answers the requests that SMAC makes with battles of the built-in simulator. A map file holds
the name of the scenario to play. Match k after `create_game` is reset k of a `BattleEnvironment`
with that game's seed. See `installed.py` for the journal and the faults.
"""

import argparse
import base64
import hashlib
import os
import signal
import socket
import struct
from pathlib import Path

import numpy as np
from s2clientprotocol import sc2api_pb2 as api

from tests.envs.smac.game.installed import Installed
from tests.envs.smac.simulator.battle import Battle

STOP, MOVE, ATTACK, HEAL = 4, 16, 23, 386
ENEMY_TYPES = {
    **{"baneling": 9, "colossus": 4, "hydralisk": 107, "marauder": 51, "marine": 48},
    **{"medivac": 54, "stalker": 74, "zealot": 73, "zergling": 105, "spine_crawler": 98},
}
V2_TYPES, FIRST_ALLY_TYPE = list(ENEMY_TYPES)[:9], 1970
RACES = {"terran": (48, 51, 54), "protoss": (4, 73, 74), "zerg": (9, 105, 107)}
TAGS_PER_MATCH = 1000


class Game:
    """One method for each request, which fills in its part of the response."""

    def __init__(self, installed):
        self.installed = installed
        self.status = api.launched
        self.created = []

    def ping(self, request, response):
        response.game_version = "4.10.0.75689"

    def create_game(self, request, response):
        self.scenario, self.seed = request.local_map.map_data.decode(), request.random_seed
        self.installed.record(
            "load",
            map=request.local_map.map_path,
            seed=self.seed,
            difficulty=request.player_setup[1].difficulty,
        )
        self.status = api.init_game

    def join_game(self, request, response):
        response.player_id = 1
        self.status = api.in_game
        self.match, self.battle, self.killed = -1, None, set()
        self.is_v2 = self.scenario == "32x32_flat"
        if not self.is_v2:
            self.spawn()

    def data(self, request, response):
        for unit_id in range(FIRST_ALLY_TYPE + len(V2_TYPES)):
            response.units.add(unit_id=unit_id, name=f"unit {unit_id}")

    def game_info(self, request, response):
        raw = response.start_raw
        raw.map_size.x = raw.map_size.y = 32
        raw.playable_area.p0.x = raw.playable_area.p0.y = 2
        raw.playable_area.p1.x = raw.playable_area.p1.y = 30
        walkable = (self.battle or Battle("zerg_1_vs_1", 0)).ground  # [y, x]
        raw.pathing_grid.bits_per_pixel = 1
        raw.pathing_grid.data = np.packbits(walkable).tobytes()
        raw.terrain_height.data = bytes(32 * 32)

    def observation(self, request, response):
        living = self.living()
        allies = [unit for unit in living if unit.is_ally]  # in creation order: SMAC sorts them
        enemies = sorted((unit for unit in living if not unit.is_ally), key=lambda u: u.smac_id)
        self.ally_is_late = self.installed.take_fault("late-ally")
        for unit in allies[self.ally_is_late :] + enemies:
            response.observation.raw_data.units.add(
                tag=self.tag(unit),
                owner=1 if unit.is_ally else 2,
                unit_type=self.ally_type(unit) if unit.is_ally else ENEMY_TYPES[unit.type],
                energy=unit.energy,
                pos={"x": unit.x, "y": unit.y},
                health=unit.health,
                health_max=unit.max_health,
                shield=unit.shield,
                shield_max=unit.max_shield,
                weapon_cooldown=unit.cooldown,
            )

    def action(self, request, response):
        indices = {self.tag(unit): unit.index for unit in self.living()}
        for action in request.actions:
            command = action.action_raw.unit_command
            ally, point = indices[command.unit_tags[0]], command.target_world_space_pos
            if command.ability_id == MOVE:
                self.battle.move(ally, point.x, point.y)
            elif command.ability_id == ATTACK:
                self.battle.attack(ally, indices[command.target_unit_tag])
            elif command.ability_id == HEAL:
                self.battle.heal(ally, indices[command.target_unit_tag])
            else:
                assert command.ability_id == STOP
                self.battle.stop(ally)

    def step(self, request, response):
        if self.created:  # the battle is the seed's, with as many units as were asked for
            theirs = [each.unit_type for each in self.created if each.owner == 2]
            (race,) = (name for name, types in RACES.items() if theirs[0] in types)
            self.scenario = f"{race}_{len(self.created) - len(theirs)}_vs_{len(theirs)}"
            self.installed.record("create", units=[(e.unit_type, e.pos.x) for e in self.created])
            self.created = []
            self.spawn()
        elif not self.living():
            if not self.is_v2:
                self.spawn()
        elif not self.ally_is_late:
            self.steps += 1
            if self.steps == 10 and self.installed.take_fault("die-mid-episode"):
                os.kill(os.getpid(), signal.SIGKILL)
            self.battle.advance(request.count)

    def debug(self, request, response):
        for command in request.debug:
            self.killed.update(command.kill_unit.tag)
            self.created += [command.create_unit] * command.HasField("create_unit")

    def ally_type(self, unit):
        own = V2_TYPES if self.is_v2 else sorted({u.type for u in self.battle.units() if u.is_ally})
        return FIRST_ALLY_TYPE + own.index(unit.type)

    def save_replay(self, request, response):
        response.data = f"{self.scenario} {self.match + 1}".encode()

    def spawn(self):
        self.match += 1
        self.battle = Battle(self.scenario, self.seed, reset=self.match)
        self.killed, self.steps = set(), 0

    def living(self):
        units = self.battle.units() if self.battle else []
        return [u for u in units if u.health > 0 and self.tag(u) not in self.killed]

    def tag(self, unit):
        return (self.match + 1) * TAGS_PER_MATCH + unit.index


# pysc2 sends protobuf in text frames, which websocket libraries refuse as invalid UTF-8.
def shake_hands(stream):
    headers = dict(line.strip().partition(b": ")[::2] for line in iter(stream.readline, b"\r\n"))
    key = headers[b"Sec-WebSocket-Key"] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    stream.write(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %b\r\n\r\n" % base64.b64encode(hashlib.sha1(key).digest())
    )
    stream.flush()


def read_frames(stream):
    while (header := stream.read(2)) and header[0] & 0x0F != 8:  # 8 closes
        length = header[1] & 0x7F
        if length >= 126:
            length = int.from_bytes(stream.read(2 if length == 126 else 8))
        mask = stream.read(4)
        yield bytes(byte ^ mask[index % 4] for index, byte in enumerate(stream.read(length)))


def write_frame(stream, payload):
    stream.write(struct.pack("!BBQ", 0x82, 127, len(payload)) + payload)
    stream.flush()


def main():
    parser = argparse.ArgumentParser()
    for option in ("-listen", "-port", "-dataDir", "-tempDir", "-dataVersion"):
        parser.add_argument(option)
    options = parser.parse_args()
    installed = Installed(Path(options.dataDir))
    installed.record("launch", game=os.getpid(), worker=os.getppid(), version=options.dataVersion)
    Path(options.tempDir, "scratch").touch()
    game = Game(installed)
    with socket.create_server((options.listen, int(options.port))) as server:
        connection, _ = server.accept()
    with connection, connection.makefile("rwb") as stream:
        shake_hands(stream)
        for frame in read_frames(stream):
            request = api.Request.FromString(frame)
            kind = request.WhichOneof("request")
            if kind == "quit":
                return
            response = api.Response(id=request.id)
            getattr(response, kind).SetInParent()
            getattr(game, kind)(getattr(request, kind), getattr(response, kind))
            response.status = game.status
            write_frame(stream, response.SerializeToString())


if __name__ == "__main__":
    main()
